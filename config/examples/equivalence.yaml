# Is a test taken on a phone as easy as on paper, to within 5 percentage points?
#
# Everyone answers 30 questions on each. The study succeeds if the 90% interval of the difference
# lies inside the margin. Read the rows for a shift of 0 for the best case, and plan for a small
# shift, which needs many more people.
seed: 1
reps: 200

grid:
  people: [30, 60, 120]
  shift: [0, -0.1] # log-odds; -0.1 is about 2 points

design:
  units:
    person: {n: people}
  factors:
    medium: {levels: [paper, phone], coding: centered}
  trials: 30

model:
  formula: correct | trials(trials) ~ medium + (1 + medium || person)
  family: binomial
  priors:
    b: normal(0, 1)
    sd: exponential(1)

truth:
  Intercept: logit(0.7)
  mediumphone: shift
  sd_person__Intercept: 0.8
  sd_person__mediumphone: 0.25

estimands:
  difference: mean(medium=phone) - mean(medium=paper)

goals:
  equivalent: {parameter: difference, inside: [-0.05, 0.05], level: 0.9}
