"""How large a cell's data sets are, found without building their matrices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from prestudy.model.matrices import Grouping, level_index
from prestudy.model.model import Layout, lay_out
from prestudy.model.nesting import block_sizes
from prestudy.simulation.rows import build_outline
from prestudy.simulation.streams import Streams
from prestudy.study.design import Design
from prestudy.study.spec import Spec

# Python with the libraries that simulate.
_PROGRAM_MEGABYTES = 200
# Matrices of this many numbers are quickly built, and no count below this is halved.
_FEW_NUMBERS, _FEW_MEMBERS = 5e6, 8


@dataclass(frozen=True)
class Size:
    """Of the first replication and the model that is fitted, before any row is lost."""

    rows: int
    n_fixed: int
    # Each has all rows' `index`, but the columns of one row, and levels without names.
    groupings: tuple[Grouping, ...]
    # The numbers in a row of all matrices, the truth's too if it has a formula of its own.
    columns: int
    # Roughly, to simulate one data set and check it.
    megabytes: float

    @property
    def widths(self) -> list[int]:
        return [len(grouping.columns.names) for grouping in self.groupings]

    @cached_property
    def blocks(self) -> list[tuple[int, int]]:
        return block_sizes(self.groupings, self.rows, self.n_fixed)


def size_of(spec: Spec) -> Size:
    design = spec.design
    outline, example = build_outline(design, Streams(spec.seed, 1)).rows, design.example_row()
    rows, layout = len(outline.keys["row"]), lay_out(spec.fitted, example)
    # The outline lacks `trials`, which is the same in every row.
    table, groupings = {"trials": np.broadcast_to(1, rows), **outline.table}, []
    for grouping in layout.matrices.groupings:
        index = level_index(table, grouping.by)
        groupings.append(replace(grouping, index=index, levels=("",) * (int(index.max()) + 1)))

    columns, copies = _count_columns(layout), 1 - design.missing
    if spec.truth_formula:
        # Both models are laid out again over all rows, and solved, to translate the truth.
        columns, copies = columns + _count_columns(lay_out(spec.generating, example)), copies + 2
    numbers = rows * (16 + 3 * len(design.columns) + 1.2 * copies * columns)
    megabytes = _PROGRAM_MEGABYTES + 8e-6 * numbers
    return Size(rows, len(layout.matrices.fixed.names), tuple(groupings), columns, megabytes)


def with_fewer_rows(design: Design, size: Size) -> Design:
    """The design itself if its matrices are small; else with its largest counts halved."""
    numbers = float(size.rows * size.columns)
    while numbers > _FEW_NUMBERS:
        counts = {name: unit.n for name, unit in design.units.items() if isinstance(unit.n, int)}
        name = max(counts, key=counts.__getitem__)
        if design.repeats > max(counts[name], _FEW_MEMBERS):
            design = design.model_copy(update={"repeats": design.repeats // 2})
        elif counts[name] > _FEW_MEMBERS:
            design = design.with_size(name, counts[name] // 2)
        else:
            break
        numbers /= 2
    return design


def _count_columns(layout: Layout) -> int:
    matrices = layout.matrices
    return len(matrices.fixed.names) + sum(len(g.columns.names) for g in matrices.groupings)
