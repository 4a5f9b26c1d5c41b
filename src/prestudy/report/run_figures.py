"""The figures of a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from prestudy.study.goals import Goal
from prestudy.study.study import Coordinate


@dataclass(frozen=True)
class RunView:
    axes: Mapping[str, Sequence[Coordinate]]
    # For each cell, in the order of `itertools.product` over the axes.
    goals: Sequence[Mapping[str, Goal]]
    # The parameters that goals are about.
    focal: Sequence[str]
    power: pd.DataFrame
    width: pd.DataFrame
    recovery: pd.DataFrame
    # Of the focal parameters.
    estimates: pd.DataFrame


def run_figures(run: RunView) -> Iterator[tuple[str, Figure]]:
    yield from ()
