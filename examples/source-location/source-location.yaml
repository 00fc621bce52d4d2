# Find two hidden sources with 30 readings.
model: source-location.c
priors:
  first: normal(0, 1)
  second: normal(0, 1)
actions:
  probe: {typical: 1}
time: {horizon: 30}
train:
  objective: information
