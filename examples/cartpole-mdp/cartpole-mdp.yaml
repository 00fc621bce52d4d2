# Swing a pole up on a cart and hold it, seeing the whole state.
model: cartpole-mdp.c
actions:
  force: [-50, 50]
time: {interval: 0.05, horizon: 100}
train:
  objective: reward
