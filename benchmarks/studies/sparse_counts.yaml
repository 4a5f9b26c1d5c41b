design:
  units:
    ward: {n: 20}
  factors:
    arm: {levels: [control, treated], between: ward}
  repeats: 3
model:
  formula: falls ~ arm + (1 | ward)
  family: poisson
  priors:
    b: normal(0, 2)
truth: {Intercept: -1.5, armtreated: -0.5, sd_ward__Intercept: 0.7}
