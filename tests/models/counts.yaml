model: counts.c
priors:
  rate: gamma(2, 1)
actions:
  exposure: [0, 2]
time: {horizon: 20}
