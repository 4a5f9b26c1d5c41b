# A plain regression, where brms's program is at its quickest.
design:
  units:
    person: {n: 200}
  factors:
    arm: {levels: [control, treated], between: person}
  covariates:
    age: {draw: "normal(40, 10)", per: person}
model: {formula: y ~ arm + age, family: gaussian}
truth: {Intercept: 3, armtreated: 4, age: 0.2, sigma: 10}
