"""A commented study file, from a pilot's design and estimates and the user's effect sizes."""

import math
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prestudy.errors import InputError, require, require_known, unknown_name
from prestudy.files import atomically, refuse_to_overwrite
from prestudy.model.model import FIXED_CLASSES, MAX_ROWS, Layout
from prestudy.pilot.design import infer_design, rounded
from prestudy.pipeline.loading import load_study
from prestudy.pipeline.pilot.fit import PilotFit
from prestudy.pipeline.pilot.information import TOLERANCE, Information
from prestudy.pipeline.pilot.yaml_text import as_block, as_flow, as_text
from prestudy.study.design import Design
from prestudy.study.fields import validate

Effects = Mapping[str, Sequence[float]]

_ITEMS = re.compile("item|stim|word|sentence|question|trial|face|picture|image", re.IGNORECASE)

_MOST_GROWTH, _MOST_SIZES = 20, 6

_TEMPLATE = """\
# A study like the pilot, at several sample sizes. Run it with: prestudy run {file}
# Check the design and the truth first: they are the pilot's, and a pilot is small.
seed: 1
reps: 400 # for each cell; power is then good to about 0.05, and to 0.02 with 2500

# Every combination is simulated.
grid:
{grid}

# Read from the pilot's {rows:,} rows. Predictors are simulated as independent of one another.
{notes}design:
{design}

# The analysis that will be run. A prior that is left out takes brms's default.
model:
{model}

# What generates the data, on the {link} scale: the pilot's {estimates}, with their 95%
# intervals. To allow for their uncertainty, write a distribution such as normal(0.3, 0.1).
truth:
{truth}

# laplace is the posterior that brms gives, quickly; ml is what lme4 gives; stan is the reference.
fit: {{engine: {engine}}}
{estimands}
# What counts as success. For precision, add a goal such as {{parameter: ..., width_below: 0.5}}.
goals:
{goals}

# The question to answer.
solve:
{solve}
"""


def check_target(path: Path, effects: Effects, vary: str | None, layout: Layout) -> None:
    """All that can be refused before the fit."""
    refuse_to_overwrite(path)
    if vary:
        require_known("unit", vary, layout.model.formula.grouping_variables, "vary")
    slopes = [name for name, kind in layout.parameters.items() if kind in FIXED_CLASSES]
    if not effects:
        raise InputError(
            "a pilot's own estimate is too uncertain to plan on. State the effects that matter, "
            f"as in --effect {slopes[-1]}=0.2,0.4"
        )
    for name, values in effects.items():
        if name not in slopes:
            raise InputError(unknown_name("fixed effect", name, slopes), ("effect",))
        if not values or len(set(values)) < len(values):
            raise InputError("needs one or more different numbers", ("effect", name))


def write_study(pilot: PilotFit, path: Path, effects: Effects, vary: str | None) -> list[str]:
    """`vary` is the unit whose number becomes an axis. Returns what the user should know."""
    check_target(path, effects, vary, pilot.problem.layout)
    design = _read_design(pilot)
    information = Information(pilot, effects)
    notes = _match_information(information, design)
    unit = _varied_unit(design["units"], vary)
    sizes = _sizes(information, design, unit, effects)
    text = _study_text(pilot, path, effects, design, (unit, sizes), notes)
    with atomically(path) as unfinished:
        unfinished.write_text(text, "utf-8")
        try:
            load_study(unfinished)
        except InputError as error:
            where = ".".join(map(str, error.key))
            raise InputError(
                f"cannot make a study of this pilot: {where}: {error.problem}"
            ) from None
    others = "; --vary names another unit" if len(design["units"]) > 1 else ""
    return [f"The study varies the number of {unit}{others}.", *notes]


def _varied_unit(units: dict[str, Any], vary: str | None) -> str:
    """Unless stated, the participants: the largest outermost unit not named like an item."""
    if vary:
        sized = [name for name, unit in units.items() if isinstance(unit["n"], int)]
        require_known("unit of one size", vary, sized, "vary")
        return vary
    roots = [name for name, unit in units.items() if "in" not in unit]
    return max(roots, key=lambda name: (not _ITEMS.search(name), units[name]["n"]))


def _read_design(pilot: PilotFit) -> dict[str, Any]:
    model = pilot.problem.layout.model
    interacting = {name for term in model.formula.fixed.terms if len(term) > 1 for name in term}
    factors = [name for name in interacting if pilot.data[name].dtype == "category"]
    codings = {name: model.codings.get(name, "treatment") for name in (*factors, *model.codings)}
    return infer_design(pilot.data, model.formula, codings)


def _sizes(
    information: Information, design: dict[str, Any], unit: str, effects: Effects
) -> list[int]:
    """The pilot's, and a ladder that spans the likely answers."""
    checked, own = _checked(information.pilot, design), design["units"][unit]["n"]
    cycle = checked.cycle(unit)
    needed = information.rough_sizes(checked, unit, list(effects.values())) or [2.5 * own]
    largest = min(_MOST_GROWTH * own, MAX_ROWS * own / len(information.pilot.data) / 4)
    lowest, highest = np.clip(
        [min(needed) / 1.6, 1.6 * max(needed)], min(own, max(4 * cycle, 6)), max(largest, own)
    )
    steps = np.clip(round(math.log(highest / lowest) / math.log(1.6)) + 1, 3, _MOST_SIZES)
    ladder = [size for size in np.geomspace(lowest, highest, steps) if not 0.8 < size / own < 1.25]
    rounded_sizes = (float(f"{size:.2g}") for size in ladder or [2 * own])
    return sorted({math.ceil(size / cycle) * cycle for size in (own, *rounded_sizes)})


def _checked(pilot: PilotFit, design: dict[str, Any]) -> Design:
    formula = pilot.problem.layout.model.formula
    # Under the pilot's own name for the trials, whose number the comparison does not use.
    trials = (
        {formula.trials: {"draw": "poisson(1)", "per": "row"}}
        if isinstance(formula.trials, str)
        else {}
    )
    return validate(
        Design, design | {"trials": None, "covariates": trials | design["covariates"]}, {}
    )


def _match_information(information: Information, design: dict[str, Any]) -> list[str]:
    """Raises the design's `missing` where that is needed, and says so."""
    checked = _checked(information.pilot, design)
    ratio = information.error_ratio(checked)
    if ratio < 1 / TOLERANCE:
        design["missing"] = information.matching_loss(checked)
        return [
            f"With independent predictors, the standard error would be {1 - ratio:.0%} below the "
            f"pilot's. `missing` is raised to {design['missing']} to take that gain away: it "
            "stands for information, not for people. Remove it only if the new design is better."
        ]
    if TOLERANCE < ratio < math.inf:
        return [
            f"This design's standard error is {ratio - 1:.0%} larger than the pilot's, so it "
            "understates the power. Check that it is the design that you will run."
        ]
    return []


def _study_text(
    pilot: PilotFit,
    path: Path,
    effects: Effects,
    design: dict[str, Any],
    varied: tuple[str, list[int]],
    notes: list[str],
) -> str:
    model, (unit, sizes) = pilot.problem.layout.model, varied
    size_axis, pilot_size = "n_" + re.sub(r"\W", "_", unit), design["units"][unit]["n"]
    design["units"][unit]["n"] = size_axis
    axes = {
        name: f"effect_{at}" if len(effects) > 1 else "effect" for at, name in enumerate(effects, 1)
    }
    grid = [f"  {size_axis}: {as_flow(sizes)} # the pilot had {pilot_size}"]
    grid += [
        f"  {axes[name]}: {as_flow(list(values))} # {name}" for name, values in effects.items()
    ]

    formula = pilot.formula
    if isinstance(model.formula.trials, str):
        formula = re.sub(r"trials\s*\([^~]*~", "trials(trials) ~", formula, count=1)
    priors = {key: str(prior) for key, prior in model.priors.items()}
    analysis = {"formula": " ".join(formula.split()), "family": model.family.name, "priors": priors}
    estimands = {name: estimand.text for name, estimand in pilot.problem.estimands.items()}
    return _TEMPLATE.format(
        file=as_text(path.name),
        grid="\n".join(grid),
        notes="".join(f"# {line}\n" for note in notes for line in textwrap.wrap(note, 98)),
        rows=len(pilot.data),
        design=as_block(design),
        model=as_block(analysis),
        link=model.family.link,
        estimates="posterior means" if pilot.is_bayesian else "estimates",
        engine="laplace" if pilot.is_bayesian else "ml",
        truth="\n".join(_truth_line(pilot, name, axes) for name in pilot.problem.layout.parameters),
        estimands=f"\nestimands:\n{as_block(estimands)}\n" if estimands else "",
        solve="\n".join(_solve_line(axis, size_axis) for axis in axes.values()),
        goals="\n".join(_goal_line(name, axis, effects[name]) for name, axis in axes.items()),
    )


def _truth_line(pilot: PilotFit, name: str, axes: Mapping[str, str]) -> str:
    row, kind = pilot.parameters.loc[name], pilot.problem.layout.parameters[name]
    # The shape's posterior often has no mean.
    center = row["median" if kind == "shape" else "estimate"]
    if math.isnan(center):
        require(
            kind == "cor",
            f"{name} has no estimate, since a category is unused; use the laplace engine",
        )
        return f"  {as_text(name)}: 0 # not estimable, since an SD came out as 0"
    if math.isnan(row["se"]):
        # Rounding must not take correlations on the edge of the possible past it.
        value = 0.99 * center if kind == "cor" and pilot.fit.singular else center
        return f"  {as_text(name)}: {axes.get(name, f'{value:.4g}')}"
    spread = min(row["se"], row["median"] - row["lower"])
    value, lower, upper = (rounded(x, spread * 3) for x in (center, row["lower"], row["upper"]))
    if name in axes:
        return f"  {as_text(name)}: {axes[name]} # the pilot had {value}, {lower} to {upper}"
    return f"  {as_text(name)}: {value} # {lower} to {upper}"


def _goal_line(name: str, axis: str, values: Collection[float]) -> str:
    condition = "above" if min(values) >= 0 else "below" if max(values) <= 0 else "excludes"
    return f"  {axis.replace('effect', 'power')}: {as_flow({'parameter': name, condition: 0})}"


def _solve_line(axis: str, size_axis: str) -> str:
    entry = {"goal": axis.replace("effect", "power"), "target": 0.8, "axis": size_axis}
    return f"  - {as_flow(entry)}"
