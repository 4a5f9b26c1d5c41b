# Should each person do both conditions, or only one?
#
# Everyone gives 20 ratings either way. Compare the two scenarios at the same number of people:
# within-person comparison removes the differences between people, but not the differences in how
# much the condition affects each of them.
seed: 1
reps: 200

grid:
  people: [20, 40, 80, 160]

scenarios:
  within: {}
  between:
    design.factors.condition.between: person
    design.repeats: 20
    model.formula: rating ~ condition + (1 | person)
    # A person who does one condition shows the two kinds of difference as one.
    truth.sd_person__Intercept: sqrt(0.8^2 + (0.3 / 2)^2)
    truth.sd_person__conditionnew: null

design:
  units:
    person: {n: people}
  factors:
    condition: {levels: [old, new], coding: centered}
  repeats: 10

model:
  formula: rating ~ condition + (1 + condition | person)
  family: gaussian
  priors:
    b: normal(0, 1)

truth:
  Intercept: 5
  conditionnew: 0.3
  sd_person__Intercept: 0.8
  sd_person__conditionnew: 0.3
  sigma: 1

goals:
  power: {parameter: conditionnew, above: 0}
