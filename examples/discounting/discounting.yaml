# Learn how a person discounts the future, from 20 yes-or-no questions.
model: discounting.c
priors:
  steepness: lognormal(-4.25, 1.5)
  wavering: half_normal(2)
actions:
  now: [0, 100]
  delay: {range: [1, 5000], scale: log}
time: {horizon: 20}
train:
  objective: information
evaluate:
  contrasts: 5000
