# Measure a qubit's frequency in 30 shots.
# A posterior with many narrow modes holds much information and gives a poor estimate, so the
# objective is its variance.
model: ramsey.c
priors:
  frequency: uniform(0, 1)
actions:
  wait: {range: [1, 10000], scale: log}
time: {horizon: 30}
train:
  objective: variance
