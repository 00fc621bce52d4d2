model: mirror.c
priors:
  hidden_sign: normal(0, 1)
  plain: normal(0, 1)
actions:
  unused: [0, 1]
time: {horizon: 1}
