# How soon does a two-group comparison give compelling evidence, if d is 0.5 and if it is 0?
seed: 1234
reps: 10000

grid:
  d: [0, 0.5]

test:
  type: t_between
  effect: d
  prior: cauchy(0, 0.7071)
  alternative: greater

looks: {from: 20, to: 300, by: 10}

plans:
  fixed_20: {n: 20, boundary: 6}
  fixed_50: {n: 50, boundary: 6}
  fixed_110: {n: 110, boundary: 10}
  stop_10: {boundary: 10}
  capped_100: {n_max: 100, boundary: 10}

solve:
  - {evidence: h1, boundary: 10, target: 0.8}
  - {evidence: misleading, boundary: 3, target: 0.01}
