model: lever.c
priors:
  reversed: bernoulli(0.5)
actions:
  push: {typical: 1}
time: {horizon: 5}
train:
  objective: reward
  iterations: 100
  conditional: true
  policy: {kind: attention, encoder: 4, head: [], attention: {width: 4}}
evaluate: {episodes: 4}
