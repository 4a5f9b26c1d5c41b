"""What made the stored fits, and why a run does not reuse some."""

from collections.abc import Iterable, Mapping
from typing import Any


def fitted_with(provenance: dict[str, Any]) -> list[dict[str, str]]:
    """In release 0.1.0, fits and tables always came from the same software."""
    return provenance.get("fitted_with") or [{"prestudy": provenance["prestudy"]["version"]}]


def fitting_releases(provenance: dict[str, Any]) -> str:
    return " and ".join(dict.fromkeys(made["prestudy"] for made in fitted_with(provenance)))


def software_lines(provenance: dict[str, Any]) -> list[str]:
    """Of the fits that other software made than the tables."""
    tables = provenance["packages"] | {
        "prestudy": provenance["prestudy"]["version"],
        "cmdstan": provenance["cmdstan"],
    }
    return [
        f"Fits were made with {', '.join(f'{name} {version}' for name, version in made.items())}."
        for made in fitted_with(provenance)
        if not made.items() <= tables.items()
    ]


def outdated_lines(changes: Iterable[str]) -> list[str]:
    said = "; ".join(changes)
    line = f"These fits are of an earlier release. Since then: {said}."
    return [f"{line} prestudy run fits them again."] if said else []


def refit_lines(refits: Mapping[str, int]) -> list[str]:
    """From the number of stored replications that each cause keeps from being reused."""
    return [f"  {count:,} stored cannot be reused: {cause}." for cause, count in refits.items()]
