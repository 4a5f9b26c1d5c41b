"""An effect on a binary outcome, on each of the scales that people state it in."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from prestudy.arrays import Floats, inv_logit, logit
from prestudy.errors import InputError


def from_log_odds(intercept: float, log_odds: Sequence[float]) -> pd.DataFrame:
    """A row for each log odds ratio; `intercept` is the control group's log-odds."""
    for value in (intercept, *log_odds):
        if not np.isfinite(value):
            raise InputError(f"log-odds must be finite numbers, not {value}")
    effects = np.array(log_odds, dtype=float)
    return _table(effects, inv_logit(intercept), inv_logit(intercept + effects))


def from_probabilities(control: float, treated: Sequence[float]) -> pd.DataFrame:
    """A row for each probability in the treated group."""
    for value in (control, *treated):
        if not 0 < value < 1:
            raise InputError(f"a probability must be above 0 and below 1, not {value:g}")
    chances = np.array(treated, dtype=float)
    return _table(logit(chances) - logit(control), control, chances)


def _table(log_odds: Floats, control: float, treated: Floats) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        odds_ratio = np.exp(log_odds)
    return pd.DataFrame(
        {
            "log_odds": log_odds,
            "odds_ratio": odds_ratio,
            "p_control": control,
            "p_treated": treated,
            "difference": treated - control,
            "cohens_h": 2 * (np.arcsin(np.sqrt(treated)) - np.arcsin(np.sqrt(control))),
        }
    )
