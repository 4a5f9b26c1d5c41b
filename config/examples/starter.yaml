# A study to start from: two groups of people, each of whom is measured four times.
# Change it to be your study. `prestudy check` shows what it means, and `prestudy run` runs it.
seed: 1
reps: {mcse: 0.015, max: 2000} # as many as each cell needs; or just a number

# Every combination is simulated. An axis can stand wherever a number does.
grid:
  people: [40, 80, 160, 320] # both groups together
  effect: [0, 4] # the smallest effect that matters; 0 shows the false-positive rate

# Who is measured on what.
design:
  units:
    person: {n: people}
  factors:
    arm: {levels: [control, treated], between: person} # the first level is the reference
  repeats: 4

# The analysis that you will run, as in lme4 and brms.
model:
  formula: score ~ arm + (1 | person)
  family: gaussian # or student, lognormal, bernoulli, binomial, poisson, negbinomial, cumulative
  # Priors are brms's defaults. One of your own must suit the outcome's scale, as does here:
  # priors: {b: "normal(0, 10)"}

# What generates the data: a value for each of the model's parameters.
truth:
  Intercept: 50
  armtreated: effect
  sd_person__Intercept: 8
  sigma: 6

# laplace is the posterior that brms gives, quickly; ml is what lme4 gives; stan is the reference.
fit: {engine: laplace}

# What counts as a successful study.
goals:
  power: {parameter: armtreated, above: 0}
  precise: {parameter: armtreated, width_below: 6}

# The question to answer.
solve:
  - {goal: power, target: 0.8, axis: people}
