# Does a training programme raise scores more than waiting does?
#
# Two groups are each measured before and after. The programme's effect is the interaction: how
# much more the trained group gains. In the power table, find the gain that you would not want to
# miss, and read off the smallest sample with a probability of 0.8 or more. The rows for a gain
# of 0 give the false-positive rate, which should be near 0.025.
seed: 1
reps: 200

grid:
  people: [20, 40, 80] # both groups together
  gain: [0, 10, 20] # points

design:
  units:
    id: {n: people}
  factors:
    intervention: {levels: [control, treat], between: id}
    time: {levels: [pre, post]}

model:
  formula: score ~ intervention * time + (1 | id)
  family: gaussian
  priors:
    b: normal(0, 50)

truth:
  Intercept: 26 # the control group, before
  interventiontreat: 0 # randomised, so equal before
  timepost: -2 # the control group's change
  interventiontreat:timepost: gain
  sd_id__Intercept: 14
  sigma: 11.4

goals:
  power: {parameter: "interventiontreat:timepost", above: 0}
