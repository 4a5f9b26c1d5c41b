"""Any likelihood, through its family's compiled kernel. See `Likelihood`."""

import numpy as np

from prestudy.arrays import Floats
from prestudy.numerics.jit import compiled, in_place, inlined
from prestudy.numerics.pointers import address, call_kernel
from prestudy.numerics.records import BY_AUXILIARY, CONSTANT, Likelihood

# Stands for the infinite thresholds at either end.
FAR = 1e4


@inlined
def count_inputs(likelihood: Likelihood, n_auxiliary: int) -> int:
    """How many auxiliary values a term depends on."""
    return 2 if likelihood.is_ordinal else n_auxiliary


@inlined
def place_of(likelihood: Likelihood, term: int, number: int) -> int:
    """Where one of those is among them all. Beyond either end, a threshold is infinite."""
    return int(likelihood.response[term]) - 2 + number if likelihood.is_ordinal else number


@in_place
def run_kernel(kernel: int, task: int, eta: Floats, inputs: Floats, outputs: Floats) -> None:
    call_kernel(kernel, task, len(eta), address(eta), address(inputs), address(outputs))


@compiled
def of_terms(likelihood: Likelihood, task: int, auxiliary: Floats, eta: Floats) -> Floats:
    """The task's results, as (results, terms), times each term's count."""
    n_inputs, size = count_inputs(likelihood, len(auxiliary)), len(eta)
    inputs = np.empty((2 + n_inputs, size))
    for term in range(size):
        inputs[0, term], inputs[1, term] = likelihood.response[term], likelihood.trials[term]
        for number in range(n_inputs):
            at = place_of(likelihood, term, number)
            beyond = -FAR if at < 0 else FAR
            inputs[2 + number, term] = auxiliary[at] if 0 <= at < len(auxiliary) else beyond
    outputs = np.empty(((1, 3, 1 + n_inputs, 3 * n_inputs)[task], size))
    run_kernel(likelihood.kernel, task, eta, inputs, outputs)
    for row in range(len(outputs)):
        for term in range(size):
            outputs[row, term] *= likelihood.count[term]
    return outputs


@compiled
def add_auxiliary_slopes(
    likelihood: Likelihood,
    auxiliary: Floats,
    eta: Floats,
    leverages: Floats,
    followed: Floats,
    gradient: Floats,
    information: Floats,
) -> None:
    """As in `likelihood.py`. The information is the scores' outer product."""
    constants = of_terms(likelihood, CONSTANT, auxiliary, eta)
    slopes = of_terms(likelihood, BY_AUXILIARY, auxiliary, eta)
    scores = np.empty(count_inputs(likelihood, len(auxiliary)))
    for term in range(len(eta)):
        for number in range(len(scores)):
            at = place_of(likelihood, term, number)
            if not 0 <= at < len(auxiliary):
                continue
            # All but thresholds are searched on the log scale.
            scale = 1.0 if likelihood.is_ordinal else auxiliary[at]
            scores[number] = scale * (constants[1 + number, term] + slopes[3 * number, term])
            in_determinant = followed[term] * slopes[3 * number + 1, term]
            in_determinant += leverages[term] * slopes[3 * number + 2, term]
            gradient[at] += scale * in_determinant - 2 * scores[number]
            for earlier in range(max(number - at, 0), number + 1):
                other = at - number + earlier
                information[at, other] += scores[number] * scores[earlier] / likelihood.count[term]
                information[other, at] = information[at, other]
