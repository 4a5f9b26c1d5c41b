# About 40 events in 2,000 rows; most people have none.
design:
  units:
    person: {n: 200}
  factors:
    arm: {levels: [control, treated], between: person}
  repeats: 10
model:
  formula: y ~ arm + (1 | person)
  family: bernoulli
  priors:
    b: normal(0, 2)
truth: {Intercept: logit(0.01), armtreated: 0.5, sd_person__Intercept: 1}
