design:
  units:
    class: {n: 16}
    pupil: {n: 10, in: class}
  factors:
    method: {levels: [lecture, practice], between: class}
    quiz: {values: [0, 1, 2]}
  trials: 10
model:
  formula: right | trials(trials) ~ method + quiz + (1 | class) + (1 | pupil)
  family: binomial
  priors:
    b: normal(0, 1)
truth:
  {Intercept: 0.2, methodpractice: 0.4, quiz: 0.1, sd_class__Intercept: 0.35, sd_pupil__Intercept: 0.7}
