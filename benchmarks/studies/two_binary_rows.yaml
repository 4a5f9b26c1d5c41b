# Two binary rows a person: as far from Gaussian as group effects get.
design:
  units:
    person: {n: 150}
  factors:
    time: {levels: [pre, post]}
model: {formula: y ~ time + (1 | person), family: bernoulli}
truth: {Intercept: -0.5, timepost: 0.6, sd_person__Intercept: 1.5}
