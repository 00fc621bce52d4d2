# Swing a pole up on a cart and hold it, seeing the whole state.
model: cartpole-mdp.c
actions:
  force: [-50, 50]
time: {interval: 0.05, horizon: 100}
# The automatic settings swing it up, but do not learn to hold it.
train:
  objective: reward
  iterations: 2000
  tempering: 0.003
  learning_rate: 0.005
  action_noise: [1, 0.05]
  policy: {kind: feedforward}
