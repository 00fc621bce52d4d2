# Learn how a person discounts the future, from 20 yes-or-no questions.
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
