model: tank.c
priors:
  gain: normal(0, 1)
  bias: normal(0, 1)
actions:
  inflow: [0, 1]
time: {horizon: 6, observe_start: false}
