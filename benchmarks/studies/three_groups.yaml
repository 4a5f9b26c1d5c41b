design:
  units:
    site: {n: 3}
    person: {n: 20, in: site}
  factors:
    arm: {levels: [control, treated], between: person}
model:
  formula: y ~ arm + (1 | site)
  family: bernoulli
truth: {Intercept: 0, armtreated: 1, sd_site__Intercept: 0.8}
