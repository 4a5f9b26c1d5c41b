"""From a study file to a study that is known to be sound."""

from collections.abc import Iterable
from pathlib import Path

from prestudy.simulation.check import check_study
from prestudy.study.study import Study, read_study


def load_study(path: Path, changes: Iterable[str] = ()) -> Study:
    """Read a study file and check all that can be checked before fitting."""
    study = read_study(path, changes)
    check_study(study)
    return study
