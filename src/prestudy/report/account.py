"""The report's account of the study itself: its aims, data, estimands and methods."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from prestudy.files import read_json
from prestudy.model.distributions import Distribution
from prestudy.model.estimands import free_names
from prestudy.report.description import (
    analysis_words,
    conditions,
    design_clauses,
    mean_words,
    number,
)
from prestudy.report.effects import effect_words
from prestudy.report.grid import spread
from prestudy.report.methods import axes_words, data_words, methods_paragraph, plan_words
from prestudy.report.page import Listing, Part, Quotation, Table
from prestudy.report.text import replications
from prestudy.store.manifest import ListedCell, Manifest
from prestudy.store.results import Results
from prestudy.study.evidence import AnySpec, read_spec
from prestudy.study.solving import FALSE_CLAIM
from prestudy.study.spec import Spec
from prestudy.study.study import cell_label

_MOST_VARIANTS = 6
# Of a large grid, the cells whose specs are read.
MOST_READ = 500


@dataclass(frozen=True)
class Account:
    results: Results
    manifest: Manifest

    @cached_property
    def made(self) -> dict[str, Any]:
        return read_json(self.results.folder / "provenance.json")

    @property
    def axes(self) -> list[str]:
        return list(self.manifest.cells[0].place)

    @cached_property
    def _cells(self) -> list[tuple[ListedCell, AnySpec]]:
        """Of a model's looks, the last stands for all."""
        described = zip(self.manifest.cells, self.made["cells"], strict=True)
        last = list({tuple(cell.place.values()): (cell, said) for cell, said in described}.values())
        return [(cell, read_spec(said["spec"])) for cell, said in spread(last, MOST_READ)]

    @property
    def models(self) -> list[tuple[ListedCell, Spec]]:
        """Those cells with the models that they fit. A study of simple tests has none."""
        return [(cell, spec) for cell, spec in self._cells if spec.fit is not None]

    @cached_property
    def example(self) -> tuple[ListedCell, AnySpec]:
        """The cell nearest the first answer; or else a middle one of those with an effect."""
        solved = self.results.solved
        if solved is not None:
            solved = solved[(solved["status"] == "ok") & (solved["advice"] != FALSE_CLAIM)]
        if solved is None or solved.empty:
            cells = [pair for pair in self._cells if self._has_effect(*pair)] or self._cells
            return cells[-1 if self.manifest.is_bayes_factor_design else len(cells) // 2]
        row = solved.iloc[0]

        def distance(cell: ListedCell) -> tuple[int, float]:
            others = sum(pd.notna(row.get(a)) and row[a] != v for a, v in cell.place.items())
            return others, abs(float(cell.place.get(row["axis"], 0)) - row["value"])

        return min(self._cells, key=lambda pair: distance(pair[0]))

    def _has_effect(self, cell: ListedCell, spec: AnySpec) -> bool:
        if spec.fit is None:
            return not cell.monitoring or spec.test.effect != cell.monitoring.null_effect
        if cell.monitoring:
            return spec.truth.get(str(cell.monitoring.parameter)) != 0
        power = self.results.power
        is_here = np.all([power[axis] == value for axis, value in cell.place.items()], axis=0)
        return not power["is_null"][np.broadcast_to(is_here, len(power))][:1].any()

    def _variants(self, describe: Any) -> list[str]:
        """What `describe` says of a cell: once, or for each way in which cells differ."""
        found: dict[str, list[ListedCell]] = {}
        for cell, spec in self._cells:
            if said := describe(cell, spec):
                found.setdefault(said, []).append(cell)
        lines = [f"{said}{self._where(cells)}" for said, cells in found.items()]
        return lines[:_MOST_VARIANTS] + ["and so on"] * (len(lines) > _MOST_VARIANTS)

    def _where(self, cells: list[ListedCell]) -> str:
        shared = {
            axis: cells[0].place[axis]
            for axis in self.axes
            if len({cell.place[axis] for cell in cells}) == 1 < len(self.manifest.axes[axis])
        }
        return f" (at {cell_label(shared)})" if shared and len(cells) < len(self._cells) else ""

    def aims(self) -> list[Part]:
        def aim(name: str, cell: ListedCell) -> str:
            if cell.monitoring and name in cell.monitoring.plans:
                return f"{name}: {plan_words(cell.monitoring.plans[name], cell.monitoring.looks)}"
            return f"{name}: {cell.goals[name].describe()}" if name in cell.goals else ""

        names = dict.fromkeys(
            name
            for cell, _ in self._cells
            for name in (*(cell.monitoring.plans if cell.monitoring else ()), *cell.goals)
        )
        items = [
            line for name in names for line in self._variants(lambda cell, _, n=name: aim(n, cell))
        ]
        asked = (
            "each of these plans ends with compelling evidence"
            if self.manifest.is_bayes_factor_design
            else "a study meets each of these goals"
        )
        return (
            [f"To find how often {asked}:", Listing(items)]
            if items
            else ["To find how precise the estimates are."]
        )

    def data(self) -> Iterator[Part]:
        cell, spec = self.example
        if axes := {axis: self.manifest.axes[axis] for axis in self.axes}:
            yield f"Every combination of {axes_words(axes)} was simulated."
        if spec.fit is None:
            yield Listing(self._variants(lambda _, one: data_words(one)))
            return
        yield f"At {cell.label}, the design has:" if cell.label else "The design has:"
        yield Listing(design_clauses(spec.design))
        specs = [model for _, model in self.models]
        names = dict.fromkeys(name for one in specs for name in one.truth)
        values = {
            n: dict.fromkeys(number(one.truth[n]) for one in specs if n in one.truth) for n in names
        }
        is_drawn = any(isinstance(v, Distribution) for one in specs for v in one.truth.values())
        scale = f"On the {spec.fitted.family.link.name} scale."
        scale += " Distributions are drawn for each study." * is_drawn
        yield Table(
            "True values",
            ["parameter", "values"],
            [[n, "; ".join(spread(list(v), 12))] for n, v in values.items()],
            2,
            scale,
        )
        yield self._means(cell, spec)

    def _means(self, example: ListedCell, spec: Spec) -> Table:
        table = conditions(spec)
        columns: dict[str, pd.Series] = {}
        truths: dict[str, tuple[ListedCell, Spec]] = {}
        for cell, model in self.models:
            truths.setdefault(str(model.truth), (cell, model))
        varying = [a for a in self.axes if len({cell.place[a] for cell, _ in truths.values()}) > 1]
        for cell, variant in spread(list(truths.values()), _MOST_VARIANTS):
            means = conditions(variant)["mean"]
            if means.index.equals(table.index) and not any(
                means.equals(m) for m in columns.values()
            ):
                columns[cell_label({a: cell.place[a] for a in varying})] = means
        what, counts = spec.fitted.family.mean_name, table.drop(columns="mean")
        header = [
            "condition",
            *counts,
            *(f"{what} at {k}" if len(columns) > 1 else what for k in columns),
        ]
        shown = [counts.map("{:,}".format), mean_words(pd.DataFrame(columns or table[["mean"]]))]
        rows = [list(row) for row in pd.concat(shown, axis=1).itertuples()]
        note = (
            f"Counts are those of replication 1{f' at {example.label}' if example.label else ''}. "
        )
        note += (
            "Means are for a typical unit, with group effects at 0 and covariates at their means."
        )
        return Table("What the true values imply", header, rows, 1, note)

    def estimands(self, focal: Sequence[str]) -> Iterator[Part]:
        spec = self.example[1]
        if spec.fit is None:
            yield "The Bayes factor BF10, for an effect against none."
            return
        # An estimand is followed by what the slopes in it mean.
        named = (
            used for name in focal for used in (name, *free_names(spec.estimands.get(name, "0")))
        )
        shown = [n for n in dict.fromkeys(named) if n in focal or spec.parameters.get(n) == "b"]
        effects = {
            str(cell.place): effect_words(model, model.parameters.keys() & shown)
            for cell, model in self.models
        }
        items = []
        for name in shown:
            if text := spec.estimands.get(name):
                items.append(
                    f"{name} = {text}" + ", for a typical unit" * (name in spec.for_a_typical_unit)
                )
            else:
                lines = self._variants(lambda at, _, n=name: effects[str(at.place)].get(n))
                items += lines or [name]
        yield Listing(items)

    def methods(self, findings: Sequence[str]) -> Iterator[Part]:
        if len(analyses := self._variants(lambda _, spec: analysis_words(spec))) > 1:
            yield from ("The analysis differs between cells:", Listing(analyses))
        (cell, spec), reps = self.example, replications([one.reps for one in self.manifest.cells])
        axes = axes_words({axis: self.manifest.axes[axis] for axis in self.axes})
        version = self.made["prestudy"]["version"]
        opening = f"We planned the study by simulation with prestudy {version}, "
        opening += f"with {reps}{f', over {axes}' if axes else ''} (seed {spec.seed})."
        paragraph = methods_paragraph(opening, cell.label, spec, cell.goals, cell.monitoring)
        yield from (
            "To paste into a preregistration, and edit:",
            Quotation(" ".join([paragraph, *findings])),
        )
