model: decay.c
priors:
  rate: normal(0.5, 0.02)
actions:
  wait: {range: [0.1, 10], scale: log}
time: {interval: wait, horizon: 1}
train: {objective: information}
