# Every slope that a 2 x 2 design allows, for subjects and for items.
design:
  units:
    subject: {n: 40}
    item: {n: 32}
  factors:
    a: {levels: [a1, a2], counterbalance: [subject, item], coding: centered}
    b: {levels: [b1, b2], counterbalance: [subject, item], coding: centered}
model:
  formula: y ~ a * b + (1 + a * b | subject) + (1 + a * b | item)
  family: bernoulli
truth:
  Intercept: 1
  aa2: 0.4
  bb2: 0.3
  aa2:bb2: 0.3
  sd_subject__Intercept: 0.8
  sd_subject__aa2: 0.4
  sd_subject__bb2: 0.2
  sd_subject__aa2:bb2: 0.2
  sd_item__Intercept: 0.6
  sd_item__aa2: 0.3
  sd_item__bb2: 0.1
  sd_item__aa2:bb2: 0.1
