model: threshold.c
priors:
  level: uniform(0, 1)
actions:
  probe: [0, 1]
time: {horizon: 4}
