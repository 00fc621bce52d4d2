model: coin.c
priors:
  chance: beta(0.5, 2)
actions:
  vigour: [0, 1]
time: {horizon: 40}
