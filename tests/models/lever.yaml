model: lever.c
priors:
  reversed: bernoulli(0.5)
actions:
  push: [-1, 1]
time: {horizon: 5}
train: {objective: reward}
