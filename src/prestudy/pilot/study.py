"""A study like the pilot: its design, its nuisance values, and the user's effect sizes."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prestudy.errors import InputError, require, require_known
from prestudy.files import atomically, refuse_to_overwrite
from prestudy.interrupts import deferring_interrupts
from prestudy.model.model import MAX_ROWS, Layout
from prestudy.pilot.design import infer_design
from prestudy.pilot.fit import PilotFit
from prestudy.pilot.information import Information
from prestudy.pilot.nuisance import Nuisance
from prestudy.pilot.stated import StatedEffects, check_codings
from prestudy.pilot.study_text import Draft
from prestudy.simulation.loading import load_study
from prestudy.study.design import Design
from prestudy.study.fields import validate

Effects = Mapping[str, Sequence[float]]

_ITEMS = re.compile("item|stim|word|sentence|question|trial|face|picture|image", re.IGNORECASE)

# Standard errors within this factor of the pilot's count as equal.
_TOLERANCE = 1.12
# The grid reaches this factor to either side of the rough answer, in steps of at most about it.
_REACH, _FEWEST_SIZES, _MOST_SIZES = 1.6, 4, 6
# The largest size has this many times the pilot's rows, or this many rows if that is more.
_MOST_GROWTH, _AMPLE_ROWS = 20, 100_000


def check_target(
    path: Path, effects: Effects, vary: str | None, layout: Layout, data: pd.DataFrame
) -> None:
    """All that can be refused before the fit."""
    refuse_to_overwrite(path)
    if vary:
        require_known("unit", vary, layout.model.formula.grouping_variables, "vary")
    fixed = layout.model.slopes(layout.matrices.fixed).names
    require(bool(fixed), "the model has no fixed effect to plan for", "effect")
    if not effects:
        raise InputError(
            "a pilot's own estimate is too uncertain to plan on. State the effects that matter, "
            f"as in --effect {fixed[-1]}=0.2,0.4"
        )
    for name, values in effects.items():
        require_known("fixed effect", name, fixed, "effect")
        if not values or len(set(values)) < len(values):
            raise InputError("needs one or more different numbers", ("effect", name))
    check_codings(layout, data, effects)


@deferring_interrupts()
def write_study(pilot: PilotFit, path: Path, effects: Effects, vary: str | None) -> list[str]:
    """`vary` is the unit whose number becomes an axis. Returns what the user should know."""
    layout, nuisance = pilot.problem.layout, Nuisance(pilot)
    check_target(path, effects, vary, layout, pilot.data)
    stated = StatedEffects.of(layout, pilot.data, list(effects))
    # Of each effect the smallest, which sets the size; a 0 only shows the false-positive rate.
    smallest = [min(filter(None, values), key=abs, default=0.0) for values in effects.values()]
    design = infer_design(pilot.data, layout.model.formula, layout.model.codings)
    unit = _varied_unit(design["units"], vary)
    information = Information(stated, stated.truth(nuisance.values, smallest))
    design_notes = _match_information(information, design, unit)
    checked = validate(Design, design, {})
    sizes = _sizes(stated, nuisance.values, checked, unit, effects)
    doubt, feared = _greatest_doubt(stated, nuisance, checked, unit, smallest)
    draft = Draft(nuisance, stated, effects, design, unit, sizes, design_notes, doubt, feared)
    _write_checked(draft, path)
    others = "; --vary names another unit" if len(design["units"]) > 1 else ""
    notes = [*draft.planned_at_words(), *design_notes, doubt]
    return [f"The study varies the number of {unit}{others}.", *filter(None, notes)]


def _write_checked(draft: Draft, path: Path) -> None:
    """Without the sizes that are too small for the model."""
    with atomically(path) as unfinished:
        while True:
            unfinished.write_text(draft.text(path.name), "utf-8")
            try:
                load_study(unfinished)
                return
            except InputError as error:
                if len(draft.sizes) == 2:
                    where = ".".join(map(str, error.key))
                    raise InputError(
                        f"cannot make a study of this pilot: {where}: {error.problem}"
                    ) from None
                draft = replace(draft, sizes=draft.sizes[1:])


def _varied_unit(units: dict[str, Any], vary: str | None) -> str:
    """Unless stated, the participants: the largest outermost unit not named like an item."""
    if vary:
        sized = [name for name, unit in units.items() if isinstance(unit["n"], int)]
        require_known("unit of one size", vary, sized, "vary")
        return vary
    roots = sorted(name for name, unit in units.items() if "in" not in unit)
    return max(roots, key=lambda name: (not _ITEMS.search(name), units[name]["n"]))


def _match_information(information: Information, design: dict[str, Any], unit: str) -> list[str]:
    """A study file cannot say how predictors go together, as treatment and period do in a stepped
    wedge, nor that trials differ between rows. Independent and even ones tell more, so this thins
    the design's rows where needed, and says so."""
    checked, names = validate(Design, design, {}), information.stated.names
    ratios = information.variance_ratios(checked)
    is_flattered, notes = ratios < _TOLERANCE**-2, []
    by_chance = (
        is_flattered & information.is_chance(checked) if is_flattered.any() else is_flattered
    )
    for name, ratio, is_chance in zip(names, ratios, by_chance, strict=True):
        if _TOLERANCE**2 < ratio < math.inf:
            notes.append(
                f"This design tells {1 - 1 / ratio:.0%} less about {name} than the pilot's rows, "
                "so it understates the power. Check that it is the design that you will run."
            )
        elif is_chance:
            notes.append(
                f"The pilot's rows tell {1 - ratio:.0%} less about {name} than balanced ones. That "
                "is within chance, so the study is balanced, as randomisation makes it. If it will "
                f"be as unbalanced again, it needs about {1 / ratio:.1f} times the size."
            )
    if not (is_flattered & ~by_chance).any():
        return notes
    wanted = np.where(by_chance, 1, ratios)
    worst = int(wanted.argmin())
    require(
        wanted.max() < _TOLERANCE**2 * wanted[worst],
        f"the pilot's predictors go together, which costs {names[worst]} more than it does "
        f"{names[wanted.argmax()]}, and one design cannot stand for both. Write a study for each",
        "effect",
    )
    design["thinned"] = information.matching_thinning(checked, unit, wanted[worst], worst)
    require(
        design["thinned"] is not None,
        "cannot make a study of this pilot: its predictors are so nearly confounded that no "
        "design with independent ones tells as little. Drop one of them",
    )
    return [
        f"The pilot's rows tell {1 - wanted[worst]:.0%} less than rows with independent predictors "
        f"and even trials, which the study has. `thinned: {design['thinned']}` takes that gain "
        "away: it stands for information, not for missing data, and makes the answer approximate. "
        "Remove it only if the new design is better."
    ]


def _sizes(
    stated: StatedEffects, values: Mapping[str, float], design: Design, unit: str, effects: Effects
) -> list[int]:
    """The pilot's, and a ladder that spans the likely answers."""
    piloted, cycle = design.units[unit].n, design.cycle(unit, stated.predictors)
    assert isinstance(piloted, int)
    needed: list[float] = []
    for sizes in zip_longest(*effects.values(), fillvalue=0.0):
        information = Information(stated, stated.truth(values, sizes))
        needed += filter(math.isfinite, information.rough_sizes(design, unit, sizes))
    needed = needed or [2.5 * piloted]
    rows = len(stated.layout.trials)
    largest = piloted * max(min(max(_MOST_GROWTH * rows, _AMPLE_ROWS), MAX_ROWS / 4) / rows, 1)
    highest = np.clip(_REACH * max(needed), max(4 * cycle, 12), largest)
    lowest = np.clip(min(needed) / _REACH, min(piloted, max(2 * cycle, 6)), highest / _REACH**2)
    steps = round(math.log(highest / lowest) / math.log(_REACH)) + 1
    ladder = np.geomspace(lowest, highest, np.clip(steps, _FEWEST_SIZES, _MOST_SIZES))
    others = [float(f"{size:.2g}") for size in ladder if not 0.85 < size / piloted < 1.18]
    return sorted({math.ceil(size / cycle) * cycle for size in (piloted, *others)})


def _greatest_doubt(
    stated: StatedEffects, nuisance: Nuisance, design: Design, unit: str, effects: Sequence[float]
) -> tuple[str, dict[str, float]]:
    """In words, the value whose interval moves the answer most; and all values at its worse end."""

    def size(values: Mapping[str, float]) -> float:
        sizes = Information(stated, stated.truth(values, effects)).rough_sizes(
            design, unit, effects
        )
        return float(np.max(sizes, where=np.array(effects) != 0, initial=0))

    planned = size(nuisance.values)
    if planned == math.inf:
        return f"No number of {unit} may be enough, for the other units are too few.", {}
    if not (planned and (doubts := nuisance.doubts())):
        return "", {}
    factors = np.array([[size(values) for values in doubt.values] for doubt in doubts]) / planned
    worst = int(np.argmax(factors.max(axis=1) / factors.min(axis=1)))
    doubt = doubts[worst]
    if factors[worst].max() < _TOLERANCE * factors[worst].min():
        return "Within its 95% interval, no value of the pilot's moves the size by much.", {}
    first, second = (
        f"{ratio:.2g} times" if ratio < math.inf else "any multiple of" for ratio in factors[worst]
    )
    said = (
        f"Of the pilot's values, the answer turns most on {doubt.name}. Over its 95% interval, "
        f"{doubt.ends[0]:.3g} to {doubt.ends[1]:.3g}, the study goes from about {first} to "
        f"{second} the planned size."
    )
    return said, doubt.values[int(factors[worst].argmax())]
