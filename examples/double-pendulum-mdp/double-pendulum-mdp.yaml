# Swing a double pendulum up and hold it, seeing its whole state.
model: double-pendulum-mdp.c
actions:
  torque: [-25, 25]
time: {interval: 0.05, horizon: 100}
train:
  objective: reward
