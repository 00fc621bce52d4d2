# Drive a pendulum so as to learn its mass and length.
model: pendulum.c
priors:
  mass: lognormal(0, 0.1)
  length: lognormal(0, 0.1)
actions:
  torque: [-1, 1]
time: {interval: 0.05, horizon: 50}
train:
  objective: information
