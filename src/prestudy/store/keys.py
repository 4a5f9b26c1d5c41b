"""Under which key a cell's fits are, or will be. Stored ones are found by their own spec.json."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from prestudy.files import digest, read_json
from prestudy.store.blocks import describe_spec, key_of, resolved, unstored
from prestudy.store.folder import ResultsFolder
from prestudy.store.format import FORMAT_VERSION
from prestudy.store.methods import changes_since, engine_of, objections, software
from prestudy.study.evidence import AnySpec, read_spec

_ALL = 2**31


class Entry(NamedTuple):
    key: str
    # Its spec.json, and what the cell's spec has beyond that.
    described: dict[str, Any]
    unstored: dict[str, Any] | None


class Keys:
    """`bayes_factors` is whether the study decides anything by them."""

    def __init__(self, folder: ResultsFolder, bayes_factors: bool) -> None:
        self._folder, self._bayes_factors = folder, bayes_factors
        self._by_spec: dict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
        for file in sorted(folder.path.glob("blocks/*/spec.json")):
            # One that is damaged, or has what this release does not know, is no cell's.
            with suppress(OSError, ValueError, KeyError, TypeError):
                described = read_json(file)
                if described["format"] <= FORMAT_VERSION and key_of(described) == file.parent.name:
                    # Read and written again, it has the keys that later releases added.
                    spec = digest(resolved(read_spec(described["spec"])))
                    self._by_spec[spec].append((file.parent.name, described))

    def stored(self, spec: AnySpec) -> list[Entry]:
        """Whatever made them."""
        if not self._by_spec:
            return []
        # Fits that hold no covariance have every estimand.
        forms = {digest(describe_spec(spec)["spec"]): unstored(spec), digest(resolved(spec)): None}
        return [
            Entry(key, described, beyond)
            for form, beyond in forms.items()
            for key, described in self._by_spec.get(form, [])
            # Nor do those that are named by their code, as in release 0.1.0.
            if not (beyond and "code" in described["software"])
        ]

    def objections(self, entry: Entry, spec: AnySpec) -> list[str]:
        return objections(entry.described, spec, self._bayes_factors)

    def to_fit(self, spec: AnySpec) -> Entry:
        """Stored fits that still hold, or else a new key."""
        stored = self.stored(spec)
        if sound := [entry for entry in stored if not self.objections(entry, spec)]:
            return self.fullest(sound)
        described = describe_spec(spec)
        if any(entry.key == key_of(described) for entry in stored):
            # The key is taken by fits of which some were handed to another version of stan.
            described["software"] = described["software"] | {"handed_to": software("stan")}
        return Entry(key_of(described), described, unstored(spec))

    def to_read(self, specs: Sequence[AnySpec], reps: int, shown: Collection[str]) -> list[Entry]:
        """On each engine, those of the software that stored most; at a tie, the `shown` keys."""
        chosen = [self.to_fit(spec) for spec in specs]
        by_software: dict[tuple[str | None, str], dict[int, Entry]] = defaultdict(dict)
        for at, spec in enumerate(specs):
            for entry in self.stored(spec):
                by_software[engine_of(spec), digest(entry.described["software"])][at] = entry

        def worth(entries: Sequence[Entry]) -> tuple[int, int]:
            return sum(self.count(e, reps) for e in entries), sum(e.key in shown for e in entries)

        for entries in by_software.values():
            if worth(list(entries.values())) > worth([chosen[at] for at in entries]):
                chosen = [entries.get(at, entry) for at, entry in enumerate(chosen)]
        return chosen

    def to_compare(self, audited: Entry, exact: AnySpec, shown: Collection[str]) -> Entry:
        """The stored refits of the same data sets as the audited fits'."""

        def data_changes(entry: Entry) -> list[str]:
            changes = changes_since(entry.described["software"], exact)
            return [change.words for change in changes if change.moves == "data"]

        alike = [e for e in self.stored(exact) if data_changes(e) == data_changes(audited)]
        return self.fullest([e for e in alike if e.key in shown] or alike or [self.to_fit(exact)])

    def count(self, entry: Entry, reps: int = _ALL) -> int:
        """How many of the replications 1 to `reps` are stored."""
        gaps = self._folder.blocks(entry.key).cover(reps)[1]
        return reps - sum(len(gap.reps) for gap in gaps)

    def fullest(self, entries: Sequence[Entry]) -> Entry:
        return max(entries, key=self.count) if entries[1:] else entries[0]
