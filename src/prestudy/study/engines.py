"""What each engine can do, as far as a study has to know. `engines/protocol.py` has the rest."""

from typing import Literal, NamedTuple

EngineName = Literal["stan", "laplace", "ml"]


class Traits(NamedTuple):
    # For a methods paragraph.
    method: str
    # Whether it takes priors and returns draws, or returns coefficients with their covariance.
    is_bayesian: bool
    # For its own fits, or for those of its reference.
    needs_cmdstan: bool
    # The engine that takes over the fits which this one fails, and audits the others.
    reference: EngineName | None = None


TRAITS: dict[str, Traits] = {
    "stan": Traits("Stan's NUTS sampler", is_bayesian=True, needs_cmdstan=True),
    "laplace": Traits(
        "importance sampling", is_bayesian=True, needs_cmdstan=True, reference="stan"
    ),
    "ml": Traits("maximum likelihood", is_bayesian=False, needs_cmdstan=False),
}
