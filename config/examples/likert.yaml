# Does a new leaflet raise trust, rated on six five-point questions?
#
# The effect is uncertain, so each replication draws its own. The probability of `power` is then
# the assurance: the chance of success over all the effects that you find plausible. It rises more
# slowly than power at one effect, since some draws are near 0. `points` is the difference in the
# mean rating of a typical person on a typical question.
seed: 1
reps: 200

grid:
  people: [60, 120, 240] # both leaflets together

design:
  units:
    person: {n: people}
    question: {n: 6}
  factors:
    leaflet: {levels: [old, new], between: person}

model:
  formula: trust ~ leaflet + (1 | person) + (1 | question)
  family: cumulative
  priors:
    b: normal(0, 1)
    sd: exponential(1)

truth:
  # Four thresholds make five categories.
  Intercept[1]: -2.5
  Intercept[2]: -1
  Intercept[3]: 0.5
  Intercept[4]: 2.2
  leafletnew: normal(0.6, 0.2)
  sd_person__Intercept: 1.2
  sd_question__Intercept: 0.5

estimands:
  points: mean(leaflet=new) - mean(leaflet=old)

goals:
  power: {parameter: leafletnew, above: 0}
  precise: {parameter: points, width_below: 0.5}
