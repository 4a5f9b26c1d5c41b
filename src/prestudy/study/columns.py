"""The columns of the results, beside which the axes stand."""

from prestudy.errors import require
from prestudy.study.schema import Frame

_OF_MODELS = """
    scenario rep parameter truth estimate se median lower upper rhat ess_bulk ess_tail divergences
    engine status reason test_df p_value singular data_digest log_bf10 log_below_0 log_above_0
    goal probability mcse reps flagged failed probability_if_failed_met type_s type_m is_null
    reps_used mean_width width_q50 width_q80 width_q95 mean_estimate median_estimate estimate_q2.5
    estimate_q97.5 bias empirical_se mean_se rmse coverage
    unjudged probability_unflagged cannot_fit too_liberal prior_conflict prior_dominates
    interval_level
"""
_OF_TESTS = """
    scenario rep n true_effect log_bf10 statistic p y1 y2 plan h1 h0 inconclusive inconclusive_h1
    inconclusive_h0 misleading reached_last mean_n n_q50 n_q80 n_q90 n_q95 reps flagged failed
"""
_OF_ANSWERS = (
    " goal axis target value lower upper falls status advice nearest boundary_h0 boundary_h1"
)


def result_columns(has_model: bool, has_test: bool, solves: bool) -> set[str]:
    """Each may also have an `_mcse`."""
    return set((_OF_MODELS * has_model + _OF_TESTS * has_test + _OF_ANSWERS * solves).split())


def check_axis_names(frame: Frame, has_model: bool, has_test: bool) -> None:
    taken = result_columns(has_model, has_test, bool(frame.solve))
    for axis in frame.grid:
        is_free = axis.removesuffix("_mcse") not in taken
        require(
            is_free,
            "is a column of the results; give the axis another name, which refits nothing",
            "grid",
            axis,
        )
