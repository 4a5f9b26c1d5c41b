"""The data for `stan/functions/likelihoods.stan`: terms split into shared parts."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from prestudy.engines.core.records import CUMULATIVE, NEGBINOMIAL, NORMAL
from prestudy.engines.stan.packing import Packer
from prestudy.engines.stan.system import System
from prestudy.engines.terms import Terms
from prestudy.model.arithmetic import Floats, Integers
from prestudy.model.matrices import first_rows
from prestudy.model.nesting import as_function


def likelihood_data(system: System, packer: Packer) -> dict[str, Any]:
    terms = system.posterior.terms
    likelihood = terms.likelihood
    design, sources = _inputs(system, terms)
    slots = _slots(sources)
    none: Floats = np.empty(0)
    response, tally_value, tally_count, linear = none, none, none, likelihood.linear
    if likelihood.kind == NORMAL:
        (response, tally_value), tally_count, linear = _means(system), np.ones(1), 0 * linear
    if likelihood.kind == NEGBINOMIAL:
        response, tally_value, tally_count = linear, likelihood.tally_value, likelihood.tally_count
    if likelihood.kind == CUMULATIVE:
        tally_value = system.posterior.coordinates.cut_weights
        tally_count = likelihood.tally_count[:-1]

    blocks, part, n_parts = [], [], 0
    for codes, columns in slots:
        blocks.append(design[first_rows(codes)] @ sparse.diags_array(columns.astype(float)))
        part.append(n_parts + codes + 1)
        n_parts += blocks[-1].shape[0]
    return {
        "likelihood": likelihood.kind,
        "n_rows": len(linear),
        "n_slots": len(slots),
        "parts_map": packer.add(sparse.vstack(blocks)),
        "part": np.array(part),
        "row_count": likelihood.count,
        "n_responses": len(response),
        "row_response": response,
        "linear_map": packer.add((linear @ design)[None]),
        "n_tallies": len(tally_value),
        "tally_value": tally_value,
        "tally_count": tally_count,
    }


def _means(system: System) -> tuple[Floats, Floats]:
    """Each term's mean of a normal response, and the sum of squares about those."""
    response = system.problem.layout.model.family.on_link_scale(system.problem.response)
    term = system.posterior.structure.distinct[0]
    means = np.bincount(term, response) / np.bincount(term)
    return means, np.array([np.square(response - means[term]).sum()])


# The codes of the distinct values that some columns take, and a mask of those columns.
_Source = tuple[Integers, np.ndarray]


def _inputs(system: System, terms: Terms) -> tuple[sparse.csr_array, list[_Source]]:
    """The map from Stan's `inputs` to each term's linear predictor, and its sources."""
    offset = system.problem.layout.matrices.offset
    pieces = [sparse.csr_array(offset[:, None]), system.design]
    design = sparse.hstack(pieces, format="csr")[terms.row]
    if terms.cut is not None:
        cuts = (-np.ones(len(terms.cut)), terms.cut, np.arange(len(terms.cut) + 1))
        shape = (len(terms.cut), terms.likelihood.n_cuts)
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
        sources.append(source([terms.cut], slice(design.shape[1] - terms.likelihood.n_cuts, None)))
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
