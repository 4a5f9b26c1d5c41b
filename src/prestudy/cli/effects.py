"""`prestudy effects`."""

from argparse import Namespace

from prestudy.cli.printing import print_table
from prestudy.model.effect_sizes import from_log_odds, from_probabilities


def execute(options: Namespace) -> None:
    if options.intercept is None:
        table = from_probabilities(options.probabilities, options.values)
    else:
        table = from_log_odds(options.intercept, options.values)
    rows = ([_shown(value) for value in row] for row in table.itertuples(index=False))
    print_table(list(table.columns), rows)


def _shown(value: float) -> str:
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e6 else f"{value:.3g}"
