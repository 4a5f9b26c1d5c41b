# So few groups that their SD has a long tail, and the intercept a funnel.
design:
  units:
    site: {n: 4}
    person: {n: 30, in: site}
  factors:
    arm: {levels: [control, treated], between: person}
model: {formula: y ~ arm + (1 | site), family: gaussian}
truth: {Intercept: 10, armtreated: 0.5, sd_site__Intercept: 1, sigma: 1}
