model: rover.c
priors:
  gain: normal(1, 0.5)
actions:
  push: [-1, 1]
time: {horizon: 6, step: 0.5}
train: {objective: reward}
