model: delay_discounting.c
priors:
  steepness: lognormal(-4.25, 1.5)
  wavering: half_normal(2)
actions:
  now: [0, 100]
  delay: {range: [0.1, 100000], scale: log}
time: {horizon: 20}
