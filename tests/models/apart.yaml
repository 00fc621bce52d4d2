model: apart.c
priors:
  level: normal(0, 1)
  rate: normal(0, 1)
actions:
  wait: [0, 2]
time: {horizon: 3}
train: {targets: level}
