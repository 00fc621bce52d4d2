model: line.c
parameters: {noise: 1e-4}
priors:
  intercept: normal(0, 1)
  slope: normal(0, 1)
actions:
  place: [-1, 1]
time: {horizon: 8}
