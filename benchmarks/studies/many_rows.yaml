# 50,000 rows, no two alike.
design:
  units:
    subject: {n: 500}
    item: {n: 100}
  factors:
    arm: {levels: [control, treated], between: subject}
model:
  formula: y ~ arm + (1 | subject) + (1 | item)
  family: bernoulli
truth: {Intercept: 0.5, armtreated: 0.2, sd_subject__Intercept: 1, sd_item__Intercept: 0.8}
