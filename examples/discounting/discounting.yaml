# Learn how a person discounts the future, from 20 yes-or-no questions.
# The questions must be finely placed, so the noise falls slowly and the tempering is mild.
model: discounting.c
priors:
  steepness: lognormal(-4.25, 1.5)
  wavering: half_normal(2)
actions:
  now: [20, 80]
  delay: {range: [2, 3000], scale: log}
time: {horizon: 20}
train:
  objective: information
  iterations: 3000
  learning_rate: 0.002
  tempering: 0.03
  action_noise: [0.25, 0.008]
  common_noise: false
  policy: {encoder: [], head: []}
evaluate: {contrasts: 5000, samples: 512}
