# Is priming stronger for rare words? A 2 x 2 lexical decision study.
#
# Everyone sees each word once, primed or not, as a Latin square. Times are lognormal, so the
# coefficients are about proportional changes; `priming_ms` turns one into milliseconds. Compare
# the two goals: the interaction needs far more data than the main effect, and more words help
# where more people no longer do.
seed: 1
reps: 200

grid:
  people: [24, 48, 96]
  words: [40, 80]

design:
  units:
    subject: {n: people}
    word: {n: words}
  factors:
    frequency: {levels: [common, rare], between: word, coding: centered}
    prime: {levels: [unrelated, related], counterbalance: [subject, word], coding: centered}

model:
  formula: rt ~ frequency * prime + (1 + frequency + prime | subject) + (1 + prime | word)
  family: lognormal
  priors:
    b: normal(0, 0.2)
    sd: exponential(5)
    cor: lkj(2)

truth:
  Intercept: log(600)
  frequencyrare: 0.08
  primerelated: -0.04
  frequencyrare:primerelated: -0.04
  sd_subject__Intercept: 0.15
  sd_subject__frequencyrare: 0.03
  sd_subject__primerelated: 0.02
  cor_subject__Intercept__frequencyrare: 0.3
  sd_word__Intercept: 0.06
  sd_word__primerelated: 0.02
  sigma: 0.2

estimands:
  priming_ms: mean(prime=unrelated) - mean(prime=related)

goals:
  priming: {parameter: priming_ms, above: 0}
  interaction: {parameter: "frequencyrare:primerelated", below: 0}
