# Do symptoms fall faster under therapy, when a third of the patients leave before the end?
#
# The effect is the difference between the arms' monthly slopes. The gap between the two scenarios
# is what dropout costs; recruit for the `dropout` rows. People leave here whatever their symptoms,
# so this does not show the bias that selective dropout would cause.
seed: 1
reps: 200

grid:
  patients: [60, 120, 180] # two in therapy for each one waiting

scenarios:
  dropout: {}
  complete:
    design.dropout: null

design:
  units:
    patient: {n: patients}
  factors:
    arm: {levels: [waiting, therapy], between: patient, allocation: [1, 2]}
    month: {values: {from: 0, to: 4, by: 1}}
  dropout:
    unit: patient
    along: month
    by: arm
    cumulative:
      waiting: [0, 0.1, 0.2, 0.3, 0.4]
      therapy: [0, 0.1, 0.2, 0.25, 0.3]

model:
  formula: symptoms ~ arm * month + (1 + month | patient)
  family: gaussian
  priors:
    b: normal(0, 5)

truth:
  Intercept: 24
  armtherapy: 0
  month: -0.5
  armtherapy:month: -0.9
  sd_patient__Intercept: 4
  sd_patient__month: 1.2
  cor_patient__Intercept__month: -0.2
  sigma: 3

estimands:
  at_month_4: mean(arm=therapy, month=4) - mean(arm=waiting, month=4)

goals:
  power: {parameter: "armtherapy:month", below: 0}
