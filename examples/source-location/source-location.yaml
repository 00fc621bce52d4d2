# Find two hidden sources with 30 readings.
# The design must home in to about 0.01, which takes long training; the fisher method makes it cheap.
model: source-location.c
priors:
  first: normal(0, 1)
  second: normal(0, 1)
actions:
  probe: {typical: 1}
time: {horizon: 30}
train:
  objective: information
  method: fisher
  iterations: 4000
  learning_rate: 0.005
  action_noise: [0.7, 0.02]
  policy: {encoder: [], recurrent: 64, head: []}
islands: {size: 16}
evaluate: {episodes: 1024, contrasts: 100000, samples: 512}
