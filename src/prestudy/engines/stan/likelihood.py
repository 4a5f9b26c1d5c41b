"""The data for `stan/functions/likelihoods.stan`: rows merged, and split into shared parts."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from prestudy.engines.approximation import Approximation
from prestudy.engines.stan.packing import Packer
from prestudy.engines.system import System, as_function
from prestudy.model.arithmetic import Floats, Integers


def _none() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class _Terms:
    """A log likelihood as the sum over terms of `linear * eta - count * kernel(eta)`."""

    kernel: int
    # For each term: its row of the data, and the cut point, if any, that comes off its `eta`.
    row: Integers
    count: Floats
    linear: Floats
    cut: Integers | None = None
    n_cuts: int = 0
    response: Floats = field(default_factory=_none)
    tally_value: Floats = field(default_factory=_none)
    tally_count: Floats = field(default_factory=_none)


_NORMAL, _LOGISTIC, _POISSON, _NEGBINOMIAL, _CUMULATIVE = range(1, 6)


def likelihood_data(approximation: Approximation, packer: Packer) -> dict[str, Any]:
    system = approximation.quadratic.system
    terms = _terms(approximation)
    design, sources = _inputs(system, terms)
    slots = _slots(sources)
    merged = _joint_codes([codes for codes, _ in slots])
    kept = _first_rows(merged)
    count = np.bincount(merged, terms.count)
    response, tally_value, tally_count = terms.response, terms.tally_value, terms.tally_count
    if len(response):
        response = np.bincount(merged, terms.response).astype(float)
    if terms.kernel == _NORMAL:
        response /= count
        tally_value = np.array([np.square(terms.response - response[merged]).sum()])
        tally_count = np.ones(1)

    blocks, part, n_parts = [], [], 0
    for codes, columns in slots:
        blocks.append(design[_first_rows(codes)] @ sparse.diags_array(columns.astype(float)))
        part.append(n_parts + codes[kept] + 1)
        n_parts += blocks[-1].shape[0]
    return {
        "likelihood": terms.kernel,
        "n_rows": len(kept),
        "n_slots": len(slots),
        "parts_map": packer.add(sparse.vstack(blocks)),
        "part": np.array(part),
        "row_count": count,
        "n_responses": len(response),
        "row_response": response,
        "linear_map": packer.add((terms.linear @ design)[None]),
        "n_tallies": len(tally_value),
        "tally_value": tally_value,
        "tally_count": tally_count,
    }


def _terms(approximation: Approximation) -> _Terms:
    problem = approximation.quadratic.system.problem
    model, response = problem.layout.model, problem.response
    rows, ones = np.arange(len(response)), np.ones(len(response))
    match model.family.name:
        case "gaussian" | "lognormal":
            return _Terms(
                _NORMAL, rows, ones, 0 * ones, response=model.family.on_link_scale(response)
            )
        case "bernoulli" | "binomial":
            return _Terms(_LOGISTIC, rows, problem.layout.trials, response)
        case "poisson":
            return _Terms(_POISSON, rows, ones, response)
        case "negbinomial":
            values, counts = np.unique(response[response > 0], return_counts=True)
            return _Terms(
                _NEGBINOMIAL, rows, ones, response, 0 * rows, 1, response, values, 1.0 * counts
            )
    # Ordinal: a failure at the cut point above the category, and a success at the one below.
    category = response.astype(np.int64) - 1
    has_above, has_below = rows[category < model.categories - 1], rows[category > 0]
    return _Terms(
        _CUMULATIVE,
        row=np.concatenate([has_above, has_below]),
        count=np.ones(len(has_above) + len(has_below)),
        linear=np.repeat([0.0, 1.0], [len(has_above), len(has_below)]),
        cut=np.concatenate([category[has_above], category[has_below] - 1]),
        n_cuts=model.categories - 1,
        tally_value=approximation.auxiliary.cut_weights,
        tally_count=approximation.auxiliary.category_counts[:-1],
    )


# The codes of the distinct values that some columns take, and a mask of those columns.
_Source = tuple[Integers, np.ndarray]


def _inputs(system: System, terms: _Terms) -> tuple[sparse.csr_array, list[_Source]]:
    """The map from Stan's `inputs` to each term's linear predictor, and its sources."""
    offset = system.problem.layout.matrices.offset
    pieces = [sparse.csr_array(offset[:, None]), system.design]
    design = sparse.hstack(pieces, format="csr")[terms.row]
    if terms.cut is not None:
        cuts = (-np.ones(len(terms.cut)), terms.cut, np.arange(len(terms.cut) + 1))
        shape = (len(terms.cut), terms.n_cuts)
        design = sparse.hstack([design, sparse.csr_array(cuts, shape=shape)], format="csr")

    def source(values: list[np.ndarray], columns: slice) -> _Source:
        mask = np.zeros(design.shape[1], dtype=bool)
        mask[columns] = True
        return _joint_codes(values), mask

    columns = np.column_stack([offset, system.fixed])[terms.row].T
    sources = [source([column], slice(at, at + 1)) for at, column in enumerate(columns)]
    for grouping, span in zip(system.groupings, system.spans, strict=True):
        values = [grouping.index[terms.row], *grouping.columns.values[terms.row].T]
        sources.append(source(values, slice(span.start + 1, span.stop + 1)))
    if terms.cut is not None:
        sources.append(source([terms.cut], slice(design.shape[1] - terms.n_cuts, None)))
    return design, sources


def _slots(sources: list[_Source]) -> list[_Source]:
    """Pool the sources into a few slots, each with few distinct rows."""
    slots: list[_Source] = []
    for codes, columns in sorted(sources, key=lambda source: -source[0].max()):
        fitting = [at for at, slot in enumerate(slots) if as_function(slot[0], codes) is not None]
        if fitting:
            slots[fitting[-1]] = (slots[fitting[-1]][0], slots[fitting[-1]][1] | columns)
            continue
        # One more slot costs a little for every row; one more part costs several times that.
        if (
            slots
            and (joint := _joint_codes([slots[-1][0], codes])).max() - slots[-1][0].max()
            < len(codes) / 8
        ):
            slots[-1] = (joint, slots[-1][1] | columns)
        else:
            slots.append((codes, columns))
    return slots


def _joint_codes(columns: list[np.ndarray]) -> Integers:
    """Number the distinct combinations of the columns' values, from 0."""
    joint = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        codes, values = pd.factorize(column)
        joint = pd.factorize(joint * len(values) + codes)[0]
    return joint


def _first_rows(codes: Integers) -> Integers:
    return np.unique(codes, return_index=True)[1]
