design:
  units:
    patient: {n: 80}
  factors:
    arm: {levels: [placebo, drug], between: patient}
    visit: {values: [0, 1, 2, 3, 4]}
  covariates:
    baseline: {draw: "normal(0, 1)", per: patient}
model:
  formula: attacks ~ arm + visit + baseline + (1 | patient)
  family: negbinomial
truth:
  {Intercept: 1.5, armdrug: -0.3, visit: -0.05, baseline: 0.4, sd_patient__Intercept: 0.5, shape: 4}
