# Four groups, with a varying slope as well.
design:
  units:
    site: {n: 4}
    person: {n: 100, in: site}
  factors:
    arm: {levels: [control, treated], between: person}
model: {formula: y ~ arm + (1 + arm | site), family: bernoulli}
truth: {Intercept: 0, armtreated: 0.5, sd_site__Intercept: 0.7, sd_site__armtreated: 0.3}
