# Swing a pendulum up and hold it, without seeing its speed.
model: pendulum-pomdp.c
actions:
  effort: [-1, 1]
time: {interval: 0.05, horizon: 100}
train:
  objective: reward
