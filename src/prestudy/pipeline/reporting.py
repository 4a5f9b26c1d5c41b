"""What goes into report.html, in the order aims, data, estimands, methods and performance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from prestudy.files import read_json
from prestudy.model.estimands import uses_mean
from prestudy.pipeline.manifest import ListedCell, Manifest
from prestudy.pipeline.results import Results
from prestudy.report import page_tables
from prestudy.report.answers import answer_lines, evidence_lines, false_positive_lines, power_lines
from prestudy.report.description import (
    MEAN_NAMES,
    analysis_words,
    conditions,
    design_clauses,
    listed,
    number,
    readable_effect,
    test_words,
)
from prestudy.report.grid import spread
from prestudy.report.methods import axes_words, data_words, methods_paragraph, plan_words
from prestudy.report.page import Listing, Page, Part, Picture, Quotation, Table
from prestudy.report.text import counted, replications
from prestudy.study.evidence import AnySpec, read_spec
from prestudy.study.spec import Spec
from prestudy.study.study import cell_label

_MOST_ANSWERS, _MOST_VARIANTS, _MOST_TABLES, _MOST_READ = 16, 6, 12, 500
_DOUBTFUL_SHARE = 0.02
_FIGURES = {
    "power_curves": "Each goal's probability along the grid",
    "sorted_intervals": "The replications' intervals, sorted by their lower ends",
    "widths": "Histograms of the intervals' widths",
    "recovery": "Mean estimates beside the truth",
    "trajectories": "Bayes factors from look to look, and where studies stop",
    "densities": "The distribution of Bayes factors at a fixed n",
    "outcomes": "The shares of studies with each outcome, by n",
}


@dataclass(frozen=True)
class Report:
    results: Results
    manifest: Manifest
    figures: Sequence[Path]
    # The parameters that the figures are about, and the axis that sets the sample size.
    focal: Sequence[str]
    size_axis: str | None

    def page(self) -> Page:
        sections = {
            "Aims": self._aims(),
            "Data": list(self._data()),
            "Estimands": list(self._estimands()),
            "Methods": list(self._methods()),
            "Performance": list(self._performance()),
            "Diagnostics": list(self._diagnostics()),
            "Provenance": self._provenance(),
        }
        kind = "Bayes factor design" if self.manifest.is_sequential else "power and precision"
        answer = self._answer[:_MOST_ANSWERS]
        answer += ["There are more answers in the CSV files."] * (len(answer) < len(self._answer))
        shown = {heading: parts for heading, parts in sections.items() if parts}
        return Page(f"{self.manifest.name}: {kind}", answer, self._warnings(), shown)

    @cached_property
    def _made(self) -> dict[str, Any]:
        return read_json(self.results.folder / "provenance.json")

    @property
    def _axes(self) -> list[str]:
        return list(self.manifest.cells[0].place)

    @cached_property
    def _cells(self) -> list[tuple[ListedCell, AnySpec]]:
        """Of a model's looks, the last stands for all."""
        described = zip(self.manifest.cells, self._made["cells"], strict=True)
        last = list({tuple(cell.place.values()): (cell, own) for cell, own in described}.values())
        return [(cell, read_spec(own["spec"])) for cell, own in spread(last, _MOST_READ)]

    @cached_property
    def _example(self) -> tuple[ListedCell, AnySpec]:
        """The cell nearest the first answer; or else a middle one, if it has an effect."""
        solved = self.results.solved
        if solved is None or not (solved["status"] == "ok").any():
            return self._cells[-1 if self.manifest.is_sequential else len(self._cells) // 2]
        row = solved[solved["status"] == "ok"].iloc[0]

        def distance(cell: ListedCell) -> tuple[int, float]:
            others = sum(pd.notna(row.get(a)) and row[a] != v for a, v in cell.place.items())
            return others, abs(float(cell.place.get(row["axis"], 0)) - row["value"])

        return min(self._cells, key=lambda pair: distance(pair[0]))

    @cached_property
    def _answer(self) -> list[str]:
        solved, evidence = self.results.solved, self.results.evidence
        monitoring = self.manifest.cells[0].monitoring
        lines = (
            []
            if solved is None
            else answer_lines(solved, self._axes, monitoring.counts if monitoring else "")
        )
        if evidence is not None:
            return lines or evidence_lines(evidence, self._axes) or ["The design has no plans."]
        power = self.results.power
        lines = lines or power_lines(power, self._axes, self.size_axis)
        return lines + false_positive_lines(power) or [
            "The study has no goals; the widths of its intervals are below."
        ]

    @cached_property
    def _fits(self) -> pd.DataFrame:
        """How many have each status and reason."""
        file = self.results.folder / "estimates.parquet"
        if not file.exists():
            return pd.DataFrame({"status": [], "reason": [], "fits": []})
        columns = [*self.manifest.axes, "rep", "status", "reason"]
        doubtful = pd.read_parquet(file, columns=columns, filters=[("reason", "!=", "")])
        return (
            doubtful.drop_duplicates().value_counts(["status", "reason"]).reset_index(name="fits")
        )

    def _warnings(self) -> list[str]:
        total = sum(cell.reps for cell in self.manifest.cells)
        counts = self._fits.groupby("status")["fits"].sum()
        effects = {"flagged": "count by their result", "failed": "count as not meeting any goal"}
        return [
            f"{counts[status] / total:.0%} of the fits are {status}, and {effect}. See Diagnostics."
            for status, effect in effects.items()
            if counts.get(status, 0) > _DOUBTFUL_SHARE * total
        ]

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
            for axis in self._axes
            if len({cell.place[axis] for cell in cells}) == 1 < len(self.manifest.axes[axis])
        }
        return f" (at {cell_label(shared)})" if shared and len(cells) < len(self._cells) else ""

    def _aims(self) -> list[Part]:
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
            if self.manifest.is_sequential
            else "a study meets each of these goals"
        )
        return (
            [f"To find how often {asked}:", Listing(items)]
            if items
            else ["To find how precise the estimates are."]
        )

    def _data(self) -> Iterator[Part]:
        cell, spec = self._example
        if axes := {axis: self.manifest.axes[axis] for axis in self._axes}:
            yield f"Every combination of {axes_words(axes)} was simulated."
        if not isinstance(spec, Spec):
            yield Listing(self._variants(lambda _, own: data_words(own)))
            return
        yield f"At {cell.label}, the design has:" if cell.label else "The design has:"
        yield Listing(design_clauses(spec.design))
        specs = [own for _, own in self._cells if isinstance(own, Spec)]
        names = dict.fromkeys(name for own in specs for name in own.truth)
        values = {
            n: dict.fromkeys(number(own.truth[n]) for own in specs if n in own.truth) for n in names
        }
        scale = f"On the {spec.fitted.family.link} scale. Distributions are drawn for each study."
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
        truths = {str(own.truth): (cell, own) for cell, own in self._cells if isinstance(own, Spec)}
        varying = [a for a in self._axes if len({cell.place[a] for cell, _ in truths.values()}) > 1]
        for cell, own in spread(list(truths.values()), _MOST_VARIANTS):
            means = conditions(own)["mean"]
            if means.index.equals(table.index) and not any(
                means.equals(m) for m in columns.values()
            ):
                columns[cell_label({a: cell.place[a] for a in varying})] = means
        what, counts = MEAN_NAMES.get(spec.model.family, "mean"), table.drop(columns="mean")
        header = [
            "condition",
            *counts,
            *(f"{what} at {k}" if len(columns) > 1 else what for k in columns),
        ]
        rows = [
            [at, *(f"{n:,}" for n in counts.loc[at]), *(number(m[at]) for m in columns.values())]
            for at in table.index
        ]
        note = (
            f"Counts are those of replication 1{f' at {example.label}' if example.label else ''}. "
        )
        note += (
            "Means are for a typical unit, with group effects at 0 and covariates at their means."
        )
        return Table("What the true values imply", header, rows, 1, note)

    def _estimands(self) -> Iterator[Part]:
        spec = self._example[1]
        if not isinstance(spec, Spec):
            yield "The Bayes factor BF10, for an effect against none."
            return
        items = []
        for name in self.focal:
            if text := spec.estimands.get(name):
                items.append(f"{name} = {text}" + ", for a typical unit" * uses_mean(text))
            else:
                items += self._variants(lambda _, own, n=name: _effect_words(own, n)) or [name]
        yield Listing(items)

    def _methods(self) -> Iterator[Part]:
        def analysis(_: ListedCell, own: AnySpec) -> str:
            return analysis_words(own) if isinstance(own, Spec) else test_words(own.test)

        if len(analyses := self._variants(analysis)) > 1:
            yield from ("The analysis differs between cells:", Listing(analyses))
        (cell, spec), reps = self._example, replications([own.reps for own in self.manifest.cells])
        axes = axes_words({axis: self.manifest.axes[axis] for axis in self._axes})
        version = self._made["prestudy"]["version"]
        opening = f"We planned the study by simulation with prestudy {version}, "
        opening += f"with {reps}{f', over {axes}' if axes else ''} (seed {spec.seed})."
        paragraph = methods_paragraph(opening, cell.label, spec, cell.goals, cell.monitoring)
        found = [line for line in self._answer if "grid." not in line and "`" not in line][:4]
        yield from (
            "To paste into a preregistration, and edit:",
            Quotation(" ".join([paragraph, *found])),
        )

    def _performance(self) -> Iterator[Part]:
        results, axes = self.results, list(self.manifest.axes)
        if (evidence := results.evidence) is not None:
            if not evidence.empty:
                yield page_tables.evidence_table(evidence, self._axes)
                yield page_tables.stopping_table(evidence, self._axes)
            yield from self._pictures("trajectories", "densities", "outcomes")
        yield from self._pictures("power_curves")
        if not isinstance(self._example[1], Spec):
            return
        for goal, rows in list(results.power.groupby("goal", sort=False))[:_MOST_TABLES]:
            yield page_tables.power_table(str(goal), rows, axes)
        for name in self.focal[:_MOST_TABLES]:
            yield page_tables.precision_table(name, results.width, results.recovery, axes)
        yield from self._pictures("sorted_intervals", "widths", "recovery")

    def _pictures(self, *kinds: str) -> Iterator[Picture]:
        for kind in kinds:
            files = (f for f in self.figures if f.suffix == ".png" and f.stem.startswith(kind))
            yield from (Picture(file, _FIGURES[kind]) for file in files)

    def _diagnostics(self) -> Iterator[Part]:
        if not isinstance(self._example[1], Spec):
            return
        total, counts = (
            sum(cell.reps for cell in self.manifest.cells),
            self._fits.groupby("status")["fits"].sum(),
        )
        yield (
            f"Of {counted(total, 'fit')}, {counts.get('flagged', 0):,} are flagged as doubtful and "
            f"count by their result, and {counts.get('failed', 0):,} failed and count "
            "as not meeting any goal."
        )
        if not self._fits.empty:
            rows = [
                [status, reason, f"{count:,}"]
                for status, reason, count in self._fits[:12].itertuples(index=False)
            ]
            yield Table("The commonest reasons", ["status", "reason", "fits"], rows, 2)
        if (audit := self.results.audit) is not None:
            handed = audit["handed_to_stan"].iloc[0]
            yield f"The approximation handed {handed:.1%} of its fits to Stan's sampler."
            yield page_tables.audit_table(audit) if audit["fits"].any() else "No fit was audited."

    def _provenance(self) -> list[Part]:
        made, spec = self._made, self._example[1]
        code = made["prestudy"]
        commit = (
            f", commit {code['commit']}{' with edits' * code['dirty']}" if "commit" in code else ""
        )
        uses_stan = isinstance(spec, Spec) and spec.fit.is_bayesian
        software = [f"Python {made['python']}", *[f"CmdStan {made['cmdstan']}"] * uses_stan]
        software += [f"{name} {version}" for name, version in made["packages"].items()]
        return [
            f"Made on {made['created'][:10]} by prestudy {code['version']}{commit}, "
            f"with seed {spec.seed}, on {made['platform']} with {listed(software)}.",
            "provenance.json, beside this page, has every cell as it was resolved.",
        ]


def _effect_words(spec: AnySpec, name: str) -> str:
    if not isinstance(spec, Spec) or spec.truth_formula or name not in spec.truth:
        return ""
    said = f"{name} = {number(spec.truth[name])}"
    if name.startswith(("Intercept", "sd_", "cor_")) or name in ("sigma", "shape"):
        return said
    is_drawn = not isinstance(spec.truth[name], float)
    return f"{said}, which is {'typically ' * is_drawn}{readable_effect(spec, name)}"
