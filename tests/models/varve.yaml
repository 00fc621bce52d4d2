model: varve.c
data: varve.csv
priors:
  phi: uniform(-1, 1)
  tau: gamma(0.01, 0.01)
