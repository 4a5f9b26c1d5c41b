"""What made the stored fits, and why a run does not reuse some."""

from collections.abc import Mapping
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


def outdated_lines(provenance: dict[str, Any]) -> list[str]:
    """Why the fits behind these tables may not be what this release gives."""
    lines = []
    if said := "; ".join(provenance.get("outdated", [])):
        lines.append(
            f"These fits are of an earlier release. Since then: {said}. "
            "prestudy run fits them again."
        )
    if any("edits" in cell.get("software", {}) for cell in provenance.get("cells", [])):
        lines.append("These fits were made by edited fitting code, which is no release's.")
    return lines


def refit_lines(refits: Mapping[str, int]) -> list[str]:
    """From the number of stored replications that each cause keeps from being reused."""
    return [f"  {count:,} stored cannot be reused: {cause}." for cause, count in refits.items()]
