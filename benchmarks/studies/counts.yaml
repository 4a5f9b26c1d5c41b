# Counts with an exposure, and a covariate that differs in every row.
design:
  units:
    ward: {n: 30}
  factors:
    week: {values: {from: 1, to: 12}}
    arm: {levels: [control, treated], between: ward}
  covariates:
    beds: {draw: "uniform(10, 40)", per: ward}
    load: {draw: "normal(0, 1)", per: row}
model:
  formula: falls ~ arm + week + load + offset(log(beds)) + (1 | ward)
  family: poisson
truth: {Intercept: -2.5, armtreated: -0.3, week: 0.01, load: 0.2, sd_ward__Intercept: 0.4}
