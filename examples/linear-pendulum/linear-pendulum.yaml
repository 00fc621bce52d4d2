# A pendulum that is linear in its three parameters, with a closed-form answer.
model: linear-pendulum.c
priors:
  stiffness: normal(14.7, 0.316227766)  # a variance of 0.1
  damping: normal(0, 0.1)
  gain: normal(3, 0.316227766)
actions:
  torque: [-1, 1]
time: {interval: 0.05, horizon: 50}
train:
  objective: information
