model: tanks.c
data: tanks_train.csv
parameters: {leak: 0.05, start: 5, upper_sd: 0.1, lower_sd: 0.1, reading_sd: 0.05, length: 0.3}
priors:
  drain: normal(0, 0.1)
  inflow: normal(0, 0.1)
  outflow: normal(0, 0.1)
  length: lognormal(-1.2, 0.5)
  leak: normal(0.05, 0.02)
  start: normal(5, 2)
  upper_sd: lognormal(-3, 1)
  lower_sd: lognormal(-3, 1)
  reading_sd: lognormal(-3, 1)
