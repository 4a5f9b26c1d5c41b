"""The core's sketch of the posterior, in the terms that the whitening is built from."""

from dataclasses import dataclass

import numpy as np

from prestudy.engines.stan.quadratic import Bordered, Quadratic, quadratic_of
from prestudy.engines.stan.system import System
from prestudy.numerics.sketch import Sketch


@dataclass(frozen=True)
class Approximation:
    sketch: Sketch
    quadratic: Quadratic
    bordered: list[Bordered]

    @property
    def noise(self) -> float:
        """The sigma at which `quadratic` was made; 1 for a family without one."""
        return self.sketch.sigma

    @property
    def spread(self) -> float:
        """The typical posterior SD of a row's linear predictor."""
        return float(np.sqrt(np.square(self.sketch.spreads).mean()))


def approximate(system: System, scan: bool) -> Approximation:
    sketch = system.posterior.sketch(scan)
    quadratic = quadratic_of(system, sketch)
    return Approximation(
        sketch, quadratic, [quadratic.bordered(at) for at in range(len(system.groupings))]
    )
