"""The `solve` section: where on an axis a goal, or the evidence, reaches a target."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from prestudy.errors import require
from prestudy.study.fields import Number, Section
from prestudy.study.plans import Boundary

# Of the figures and sentences, for a goal without `solve`.
USUAL_TARGET = 0.8
# The advice where the truth rules the question out.
FALSE_CLAIM = "that conclusion would be false here"


class Solve(Section):
    target: Annotated[Number, Field(gt=0, lt=1)]
    """A probability."""
    goal: str | None = None
    axis: str | None = None
    """The axis along which the goal is to reach the target."""
    evidence: Literal["h1", "h0", "misleading"] | None = None
    """For a Bayes factor design, instead of goal and axis. `misleading` stays under the target."""
    boundary: Boundary | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        pairs = [("goal", "axis"), ("evidence", "boundary")]
        needed, others = pairs[::-1] if self.evidence else pairs
        for key in needed:
            require(getattr(self, key) is not None, "is required", key)
        for key in others:
            require(getattr(self, key) is None, f"does not go with `{needed[0]}`", key)
        return self
