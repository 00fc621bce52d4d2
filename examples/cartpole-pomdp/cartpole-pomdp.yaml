# Swing a pole up on a cart and hold it, without seeing their speeds.
model: cartpole-pomdp.c
actions:
  effort: [-1, 1]
time: {interval: 0.05, horizon: 100}
train:
  objective: reward
