"""The job that draws a run's figures from its tables."""

import pandas as pd

from prestudy.pipeline.manifest import Manifest
from prestudy.pipeline.results import Results
from prestudy.report.run_figures import RunView, run_figures
from prestudy.report.saving import save_figure
from prestudy.store.folder import ResultsFolder


def draw(folder: ResultsFolder) -> None:
    manifest = Manifest.read(folder)
    made = []
    for name, figure in run_figures(_view(Results(folder.path), manifest)):
        made += save_figure(figure, folder.path / "figures", name)
    folder.record("figures", manifest.figures_fingerprint(), made)


def _view(results: Results, manifest: Manifest) -> RunView:
    goals = [goal for cell in manifest.cells for goal in cell.goals.values()]
    focal = list(dict.fromkeys(goal.parameter for goal in goals if goal.parameter))
    focal = focal or results.headline_parameters()
    columns = [*manifest.axes, "rep", "parameter", "truth", "estimate", "lower", "upper", "status"]
    estimates = pd.read_parquet(
        results.folder / "estimates.parquet", columns=columns, filters=[("parameter", "in", focal)]
    )
    return RunView(
        axes=manifest.axes,
        goals=[cell.goals for cell in manifest.cells],
        focal=focal,
        power=results.power,
        width=results.width,
        recovery=results.recovery,
        estimates=estimates,
    )
