# Group effects that the model has and the data lack.
design:
  units:
    subject: {n: 40}
    item: {n: 20}
  factors:
    condition: {levels: [a, b], counterbalance: [subject, item]}
model:
  formula: y ~ condition + (1 + condition | subject) + (1 | item)
  family: gaussian
truth:
  Intercept: 0
  conditionb: 0.2
  sd_subject__Intercept: 0.01
  sd_subject__conditionb: 0
  sd_item__Intercept: 0
  sigma: 1
