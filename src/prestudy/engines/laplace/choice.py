"""Which quadrature rule is fine enough for a posterior."""

from dataclasses import dataclass

import numpy as np

from prestudy.engines.laplace.numbers import count_rules, is_exact, rule_at
from prestudy.engines.laplace.reach import ApproximationError
from prestudy.engines.laplace.sampler import Sample, Sampler
from prestudy.numerics.quadrature import Rule

# For the SD of a rule's error in the log posterior. A fixed rule's could shift a mean by as many
# posterior SDs; a random rule's only costs draws.
_MOST_BIAS, _MOST_NOISE = 0.018, 0.6
_FIRST_HARD = 3
# A check holds until a sample's large variances are this many times those that it saw.
_FURTHER = 1.2


@dataclass(frozen=True)
class Choice:
    """Of a rule. One that is too coarse hides the large SDs at which it fails, and so does a poor
    proposal. So it is checked again whenever a sample reaches further than the last check did.
    """

    sampler: Sampler
    fineness: int
    # The variance of the integrated effects up to which it was checked.
    reach: float = 0.0

    @property
    def rule(self) -> Rule:
        return rule_at(self.sampler.leaf_width, self.fineness)

    def checked(self, sample: Sample) -> "Choice":
        """For a sample that was weighed with this rule."""
        if count_rules(self.sampler.leaf_width) == 1:
            return self
        # A rule errs most where the SDs are large, and their intervals end there.
        tilted = self.sampler.towards_large_sds(sample)
        reach = float(tilted.weights.shares @ np.nan_to_num(self.sampler.leaf_variances(sample)))
        if reach <= _FURTHER * self.reach:
            return self
        return Choice(self.sampler, self._coarsest(sample, tilted), reach)

    def _coarsest(self, sample: Sample, tilted: Sample) -> int:
        """The first rule that the next one agrees with."""
        sampler, first, width = self.sampler, self.fineness, self.sampler.leaf_width
        points, normals, chosen = tilted.some_pairs(sampler.generator)
        # A random rule's lucky draws were the likelier to be chosen.
        known = {first: sample.weighed.log_weights[chosen]} if is_exact(width) else {}
        limit = _MOST_BIAS if is_exact(width) else _MOST_NOISE

        def error(fineness: int) -> float:
            for needed in {fineness, fineness + 1} - known.keys():
                known[needed] = sampler.weigh(points, normals, rule_at(width, needed)).log_weights
            return float(np.std(known[fineness + 1] - known[fineness]))

        for fineness in range(first, count_rules(width) - 1):
            # Where coarse rules fail, the error lies in an SD's far tail, and so in its interval.
            is_hard = is_exact(width) and fineness in range(_FIRST_HARD, count_rules(width) - 2)
            if error(fineness) < (limit / 4 if is_hard else limit):
                may_fall = fineness == first > 0 and not self.reach and error(fineness) < limit / 8
                return 0 if may_fall and error(0) < limit else fineness
        raise ApproximationError("the group effects are too far from normal to integrate out")
