# The embodied study, run until the Bayes factor for the group effect is compelling.
seed: 123
reps: 500

grid:
  b1: [0, 0.87] # log-odds

design:
  units:
    pid: {} # the looks set its n
    item_id: {n: 8}
  factors:
    group: {levels: [control, embodied], between: pid}
  covariates:
    pre_score_z:
      draw: normal(0, 1)
      per: pid

model:
  formula: correct ~ group + pre_score_z + (1 | pid) + (1 + group | item_id)
  family: bernoulli
  priors:
    Intercept: normal(0, 2)
    b: normal(0, 1) # also what H1 predicts
    sd: exponential(1)
    cor: lkj(2)

truth:
  Intercept: -0.17
  groupembodied: b1
  pre_score_z: 0.31
  sd_pid__Intercept: 1.03
  sd_item_id__Intercept: 1.24
  sd_item_id__groupembodied: 0.19
  cor_item_id__Intercept__groupembodied: -0.11

fit: {engine: laplace}

test: {type: model, parameter: groupembodied, alternative: greater}

looks: {unit: pid, from: 40, to: 240, by: 40}

plans:
  fixed_160: {n: 160, boundary: 6}
  stop_6: {boundary: 6}
