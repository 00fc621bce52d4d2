model: survey.c
priors:
  animals: poisson(30)
actions:
  coverage: [0.9, 0.9]
time: {horizon: 1}
