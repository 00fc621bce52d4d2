# Find a root with 20 yes-or-no questions, whose answers may be wrong.
model: bisection.c
priors:
  root: uniform(0, 1)
actions:
  query: [0, 1]
time: {horizon: 20}
train:
  objective: information
