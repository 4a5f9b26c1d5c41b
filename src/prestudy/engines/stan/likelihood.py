"""The data for `stan/functions/likelihoods.stan`: cross products, or terms split into parts."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from prestudy.arrays import Integers
from prestudy.engines.stan.approximation import Approximation
from prestudy.engines.stan.packing import Packer
from prestudy.engines.stan.system import System
from prestudy.families.links import ChanceLink
from prestudy.model.matrices import first_rows
from prestudy.model.nesting import as_function
from prestudy.numerics.records import FREQUENCY, GENERAL, NEGBINOMIAL, OUTCOME

# The codes of the distinct values that some columns of `x` take, and a mask of those columns.
_Source = tuple[Integers, np.ndarray]

_NO_MAP = [0] * 5
_NO_ROWS = {
    **dict.fromkeys(("n_rows", "n_slots", "n_covariates", "n_responses", "n_trials"), 0),
    **dict.fromkeys(("part", "covariate_column", "covariates", "row_count", "row_response"), ()),
    **{"row_trials": (), "n_linear": 0, "linear": (), "parts_map": _NO_MAP, "squares_map": _NO_MAP},
}


def likelihood_data(approximation: Approximation, packer: Packer) -> dict[str, Any]:
    system = approximation.system
    family, likelihood = system.terms.family, system.terms.likelihood
    data = _NO_ROWS | {
        "likelihood": likelihood.form,
        "family": family.stan_number,
        "link": family.link.stan_number if isinstance(family.link, ChanceLink) else 0,
        "n_observations": len(system.fixed),
        "n_distinct": likelihood.frequencies.shape[1],
        "distinct_response": likelihood.frequencies[OUTCOME],
        "frequency": likelihood.frequencies[FREQUENCY],
    }
    if system.is_normal:
        return data | {"squares_map": packer.add(_squares(approximation))}
    if likelihood.form in (NEGBINOMIAL, GENERAL):
        data |= {"n_responses": len(likelihood.response), "row_response": likelihood.response}
        data |= {"n_trials": len(likelihood.trials), "row_trials": likelihood.trials}
    return data | _row_data(system, packer)


def _squares(approximation: Approximation) -> sparse.csr_array:
    """The triangular matrix whose quadratic form in `x` is the residuals' sum of squares."""
    system = approximation.system
    columns = sparse.hstack([-approximation.residuals[:, None], system.design], format="csc")
    columns = columns[:, system.stan_order]
    products = columns.T @ columns
    return sparse.csr_array(sparse.tril(products) + sparse.tril(products, -1))


def _row_data(system: System, packer: Packer) -> dict[str, Any]:
    likelihood = system.terms.likelihood
    design = _design(system)
    fixed, others = _sources(system, design.shape[1])
    covariates = _covariates(fixed, others)
    slots = _slots([source for at, source in enumerate(fixed) if at not in covariates] + others)
    blocks, part, n_parts = [design[:0]], [], 0
    for codes, columns in slots:
        blocks.append(design[first_rows(codes)] @ sparse.diags_array(columns.astype(float)))
        part.append(n_parts + codes + 1)
        n_parts += blocks[-1].shape[0]
    covariates = [at for at in covariates if design[:, [at]].count_nonzero()]
    return {
        "n_rows": design.shape[0],
        "n_slots": len(slots),
        "parts_map": packer.add(sparse.vstack(blocks)),
        "part": np.array(part),
        "n_covariates": len(covariates),
        "covariate_column": [at + 1 for at in covariates],
        "covariates": design[:, covariates].toarray(),
        "row_count": likelihood.count,
        "n_linear": design.shape[1],
        "linear": likelihood.response @ design,
    }


def _design(system: System) -> sparse.csr_array:
    """The map from Stan's `x` to each term's linear predictor."""
    terms, offset = system.terms, system.problem.layout.matrices.offset
    design = sparse.hstack([sparse.csr_array(offset[:, None]), system.design], format="csr")
    design = design[terms.row][:, system.stan_order]
    if terms.threshold is None:
        return design
    thresholds = (
        -np.ones(len(terms.threshold)),
        terms.threshold,
        np.arange(len(terms.threshold) + 1),
    )
    shape = (len(terms.threshold), terms.structure.n_threshold_columns)
    return sparse.hstack([design, sparse.csr_array(thresholds, shape=shape)], format="csr")


def _sources(system: System, size: int) -> tuple[list[_Source], list[_Source]]:
    """Of the offset and each fixed effect; and of each grouping and the thresholds."""
    terms = system.terms

    def source(values: list[np.ndarray], columns: slice) -> _Source:
        mask = np.zeros(size, dtype=bool)
        mask[columns] = True
        return _joint_codes(values), mask

    columns = np.column_stack([system.problem.layout.matrices.offset, system.fixed])[terms.row].T
    fixed, others = [source([column], slice(at, at + 1)) for at, column in enumerate(columns)], []
    for grouping, span in zip(system.groupings, system.spans, strict=True):
        values = [grouping.index[terms.row], *grouping.columns.values[terms.row].T]
        others.append(source(values, slice(span.start + 1, span.stop + 1)))
    if terms.threshold is not None:
        others.append(
            source([terms.threshold], slice(size - terms.structure.n_threshold_columns, None))
        )
    return fixed, others


def _covariates(fixed: list[_Source], others: list[_Source]) -> list[int]:
    """The columns that would need a part for almost every row. Without groupings, all go along."""
    found = [
        at
        for at, (codes, _) in enumerate(fixed)
        if codes.max() > len(codes) / 4
        and all(as_function(other, codes) is None for other, _ in others)
    ]
    return found if others or not found else list(range(len(fixed)))


def _slots(sources: list[_Source]) -> list[_Source]:
    """Pool the sources into a few slots, each with few distinct rows."""
    slots: list[_Source] = []
    for codes, columns in sorted(sources, key=lambda source: -source[0].max()):
        fitting = [at for at, slot in enumerate(slots) if as_function(slot[0], codes) is not None]
        if fitting:
            slots[fitting[-1]] = (slots[fitting[-1]][0], slots[fitting[-1]][1] | columns)
            continue
        joint = _joint_codes([slots[-1][0], codes]) if slots else codes
        # One more slot costs a little for every row; one more part costs several times that.
        if slots and joint.max() - slots[-1][0].max() < len(codes) / 8:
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
