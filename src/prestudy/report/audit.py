"""What the audit of the `laplace` engine found, in words."""

import math

import pandas as pd

from prestudy.planning.audit import SHIFT_BOUND, WIDTH_BOUND, Difference, agrees, least_bounded
from prestudy.report.description import listed
from prestudy.words import counted


def audit_lines(audit: pd.DataFrame) -> list[str]:
    """From audit.csv. They claim agreement only as far as the intervals show it."""
    fits, most = int(audit["of_fits"].iloc[0]), int(audit["fits"].max())
    handed = round(audit["handed_to_stan"].iloc[0] * fits)
    opening = f"laplace handed {handed:,} of {counted(fits, 'fit')} to stan."
    if handed == fits:
        return [opening]
    if most < 2:
        compared = "Only one other was" if most else "No other was"
        return [f"{opening} {compared} compared with stan, so the approximation is unchecked."]

    is_compared = audit["fits"] >= 2
    rows = [dict(row) for _, row in audit[is_compared].iterrows()]
    bounds = f"{WIDTH_BOUND:.0%} in the intervals' width or {SHIFT_BOUND:g} SD in the estimates"
    subject = f"An audit of {counted(most, 'other')}"
    ratio, shift = least_bounded(rows)
    figures = (
        f"At worst, with 95% intervals: a width ratio of {_shown(ratio, '.3f')}, "
        f"and a shift in SDs of {_shown(shift, '+.3f')}."
    )
    if agrees(rows):
        verdict = f"{subject} rules out an average difference from stan of over {bounds}."
        lines = [opening, verdict, figures]
    else:
        verdict = f"{subject} is inconclusive: it cannot rule out a difference of over {bounds}."
        advice = "To settle it, raise fit.audit and, if need be, reps; or use fit.engine=stan."
        lines = [opening, verdict, figures, advice]
    if unchecked := list(audit["parameter"][~is_compared]):
        lines.append(f"That leaves out {listed(unchecked)}, with too few fits to compare.")
    return lines


def _shown(difference: Difference, form: str) -> str:
    if math.isinf(difference.reach):
        return f"unknown size for {difference.parameter}"
    interval = f"{difference.lower:{form}} to {difference.upper:{form}}"
    return f"{difference.value:{form}} ({interval}) for {difference.parameter}"
