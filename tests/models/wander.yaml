model: wander.c
data: wander.csv
parameters: {pull: 0.5, gain: 2}
priors:
  pull: normal(0, 1)
  gain: normal(0, 3)
actions:
  push: [-1, 1]
time: {horizon: 3}
