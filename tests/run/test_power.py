"""Simulated power beside a closed form."""

import numpy as np
from scipy import stats
from support import assert_near, write_study

import prestudy

# With flat priors on the means, and one on sigma that is all but 1/sigma, the central posterior
# interval is the t interval.
TWO_GROUPS = """
    seed: 42
    reps: 150
    design:
      units: {person: {n: 40}}
      factors: {group: {levels: [no, yes], between: person}}
    model:
      formula: score ~ group
      family: gaussian
      priors: {Intercept: flat, sigma: "lognormal(0, 1000)"}
    truth: {Intercept: 3, groupyes: 6, sigma: 10}
    goals:
      power: {parameter: groupyes, excludes: 0}
"""


def test_two_groups_have_the_t_tests_intervals_and_power(tmp_path, program):
    study = prestudy.load(write_study(tmp_path, TWO_GROUPS))
    results = prestudy.run(study, tmp_path, cores=1)
    assert_near(results.power["probability"][0], 0.456, np.sqrt(0.456 * 0.544 / 150))

    ours = results.estimates.query("parameter == 'groupyes'")[["lower", "upper"]].to_numpy()
    samples = (prestudy.simulate(study, rep=rep)["score"] for rep in range(1, 151))
    exact = np.array([stats.ttest_ind(y[1::2], y[::2]).confidence_interval() for y in samples])
    errors = (ours - exact) / np.diff(exact)
    assert_near(errors.mean(axis=0), 0, errors.std(axis=0) / np.sqrt(150))
    # A tail ESS of 1,000 places an interval's end to 2.2% of its width.
    assert errors.std(axis=0).max() < 0.025
