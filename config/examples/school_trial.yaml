# How many schools does a trial of a reading programme need, when whole schools are randomised?
#
# Scores are in SDs, and `icc` is the share of their variance that lies between schools. Read the
# table for the highest icc that you find plausible: the number of schools, far more than the
# number of pupils, sets the power.
seed: 1
reps: 200

grid:
  schools: [20, 40, 80] # both arms together
  icc: [0.05, 0.15]

design:
  units:
    school: {n: schools}
    class: {n: 2, in: school}
    pupil:
      n: poisson(22) # classes differ in size
      in: class
  factors:
    arm: {levels: [usual, programme], between: school}
  covariates:
    pretest:
      draw: normal(0, 1)
      per: pupil
  missing: 0.1 # absent on the day

model:
  formula: reading ~ arm + pretest + (1 | school/class)
  family: gaussian
  priors:
    b: normal(0, 1)

truth:
  Intercept: 0
  armprogramme: 0.25
  pretest: 0.6
  sd_school__Intercept: sqrt(icc)
  sd_school:class__Intercept: sqrt(0.04)
  sigma: sqrt(1 - icc - 0.04 - 0.6^2)

goals:
  power: {parameter: armprogramme, above: 0}
