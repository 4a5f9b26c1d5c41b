"""What a goal means, in a heading or, when that differs between cells, in the caption."""

from collections.abc import Sequence

from prestudy.report.grid import Grid, Place
from prestudy.report.run_view import FigurePage, RunView
from prestudy.report.text import sentences, shown

_MAX_MEANINGS = 4


def goal_names(run: RunView) -> list[str]:
    return list(dict.fromkeys(name for goals in run.goals for name in goals))


def goal_heading(run: RunView, grid: Grid, name: str, facet: Place) -> str:
    meanings = list(_meanings(run, grid, name, facet))
    said = meanings[0] if len(meanings) == 1 else "see the caption" if meanings else "not a goal"
    return f"{shown(name)}: {said}\n{grid.label(facet)}".strip()


def goal_caption(run: RunView, grid: Grid, page: FigurePage, text: str) -> str:
    varying = [_variants(run, grid, name) for name in page.names]
    parameters = [goals[n].parameter for goals in run.goals for n in page.names if n in goals]
    counting = "Flagged fits count by their result, failed ones as not meeting the goal."
    return sentences(run.caption(sentences(text, *varying, page.note), grid, parameters), counting)


def _meanings(run: RunView, grid: Grid, name: str, facet: Place) -> dict[str, list[Place]]:
    """Each wording of the goal, and the cells where it holds."""
    meanings: dict[str, list[Place]] = {}
    for cell in grid.cells():
        if facet.items() <= cell.items() and (goal := run.goals[grid.number(cell)].get(name)):
            typical = " (typical unit)" * (goal.parameter in run.typical)
            meanings.setdefault(shown(goal.describe()) + typical, []).append(cell)
    return meanings


def _variants(run: RunView, grid: Grid, name: str) -> str:
    meanings = _meanings(run, grid, name, {})
    if len(meanings) < 2:
        return ""
    said = [f"{meaning}{_where(grid, cells)}" for meaning, cells in meanings.items()]
    rest = ["and so on"] * (len(said) > _MAX_MEANINGS)
    return f"{shown(name)} differs between cells: {'; '.join(said[:_MAX_MEANINGS] + rest)}."


def _where(grid: Grid, cells: Sequence[Place]) -> str:
    values = {axis: list(dict.fromkeys(cell[axis] for cell in cells)) for axis in grid.kept}
    limits = [
        f"{axis} = {' or '.join(map(shown, taken))}"
        for axis, taken in values.items()
        if len(taken) < len(grid.kept[axis])
    ]
    return f" where {', '.join(limits)}" if limits else ""
