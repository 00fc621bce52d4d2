# Drive both joints of a double pendulum so as to learn its masses and lengths.
model: double-pendulum.c
priors:
  mass: lognormal(0, 0.1)
  length: lognormal(0, 0.1)
actions:
  torque: [[-4, 4], [-2, 2]]
time: {interval: 0.05, horizon: 50}
train:
  objective: information
