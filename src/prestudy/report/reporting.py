"""What goes into report.html, in the order aims, data, estimands, methods and performance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from prestudy.report import page_tables
from prestudy.report.account import Account
from prestudy.report.answers import (
    answer_lines,
    evidence_lines,
    false_positive_lines,
    power_lines,
    shortfall_lines,
)
from prestudy.report.audit import audit_lines
from prestudy.report.cautions import caution_lines, liberal_lines, study_lines
from prestudy.report.description import listed
from prestudy.report.origin import outdated_lines, software_lines
from prestudy.report.page import Page, Part, Picture, Table
from prestudy.store.manifest import Manifest
from prestudy.store.results import Results
from prestudy.words import counted

_MOST_ANSWERS, _MOST_QUOTED, _MOST_TABLES = 16, 6, 12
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
            "Aims": self._account.aims(),
            "Data": list(self._account.data()),
            "Estimands": list(self._account.estimands(self.focal)),
            "Methods": list(self._account.methods(self._findings(for_methods=True))),
            "Performance": list(self._performance()),
            "Diagnostics": list(self._diagnostics()),
            "Provenance": self._provenance(),
        }
        kind = (
            "Bayes factor design" if self.manifest.is_bayes_factor_design else "power and precision"
        )
        found = self._findings() or ["The study has no goals or plans; its results are below."]
        answer = found[:_MOST_ANSWERS]
        answer += ["There are more answers in the CSV files."] * (len(answer) < len(found))
        if self.size_axis and self.results.solved is None and not self.results.power.empty:
            answer.append("`solve` in the study file gives the size in between.")
        shown = {heading: parts for heading, parts in sections.items() if parts}
        return Page(f"{self.manifest.name}: {kind}", answer, self._warnings(), shown)

    @cached_property
    def _account(self) -> Account:
        return Account(self.results, self.manifest)

    def _findings(self, for_methods: bool = False) -> list[str]:
        """The methods paragraph describes one scenario, and takes no advice."""
        results, axes, every_axis = self.results, self._account.axes, list(self.manifest.axes)
        scenario = self._account.example[0].place.get("scenario") if for_methods else None

        def asked(table: pd.DataFrame) -> pd.DataFrame:
            return table if scenario is None else table[table["scenario"] == scenario]

        lines = []
        if results.solved is not None:
            lines = answer_lines(asked(results.solved), axes, self.manifest.counts, not for_methods)
        if results.evidence is not None:
            lines += evidence_lines(asked(results.evidence), axes)
        else:
            lines = lines or power_lines(asked(results.power), axes, self.size_axis)
            lines += false_positive_lines(asked(results.power))
        if not self._account.models:
            return lines[:_MOST_QUOTED] if for_methods else lines
        lines = liberal_lines(asked(results.power), results.solved, every_axis) + lines
        return lines[:_MOST_QUOTED] + self._cautions(asked(results.power)) if for_methods else lines

    def _cautions(self, power: pd.DataFrame) -> list[str]:
        found = caution_lines(power, self.results.solved, list(self.manifest.axes))
        return found + study_lines((spec, cell.goals) for cell, spec in self._account.models)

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
        effects = {
            "flagged": "are flagged, and count by their result",
            "failed": "failed, and count as not meeting any goal",
        }
        shares = self.results.power if self.results.evidence is None else self.results.evidence
        cautions = self._cautions(self.results.power) if self._account.models else []
        cautions += shortfall_lines(shares, self.manifest.mcse)
        cautions += outdated_lines(self._account.made)
        return cautions + [
            f"Of all {total:,} fits, {counts[status]:,} {said}. See Diagnostics."
            for status, said in effects.items()
            if counts.get(status, 0) > _DOUBTFUL_SHARE * total
        ]

    def _performance(self) -> Iterator[Part]:
        results, axes = self.results, list(self.manifest.axes)
        if (evidence := results.evidence) is not None:
            if not evidence.empty:
                yield page_tables.evidence_table(evidence, self._account.axes)
                yield page_tables.stopping_table(evidence, self._account.axes)
            yield from self._pictures("trajectories", "densities", "outcomes")
        yield from self._pictures("power_curves")
        if not self._account.models:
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
        if not self._account.models:
            return
        total = sum(cell.reps for cell in self.manifest.cells)
        counts = self._fits.groupby("status")["fits"].sum()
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
            yield " ".join(audit_lines(audit))
            if audit["fits"].any():
                yield page_tables.audit_table(audit)

    def _provenance(self) -> list[Part]:
        made, spec = self._account.made, self._account.example[1]
        code = made["prestudy"]
        commit = (
            f", commit {code['commit']}{' with edits' * code['dirty']}" if "commit" in code else ""
        )
        uses_stan = spec.fit is not None and spec.fit.traits.needs_cmdstan
        software = [f"Python {made['python']}", *[f"CmdStan {made['cmdstan']}"] * uses_stan]
        software += [f"{name} {version}" for name, version in made["packages"].items()]
        return [
            f"Made on {made['created'][:10]} by prestudy {code['version']}{commit}, "
            f"with seed {spec.seed}, on {made['platform']} with {listed(software)}.",
            *software_lines(made),
            "provenance.json, beside this page, has every cell as it was resolved.",
        ]
