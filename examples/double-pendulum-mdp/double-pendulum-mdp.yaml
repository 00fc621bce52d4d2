# Swing a double pendulum up and hold it, seeing its whole state.
model: double-pendulum-mdp.c
actions:
  torque: [-25, 25]
time: {interval: 0.05, horizon: 100}
# The reward has a cliff at its goal, and the automatic settings do not learn to stay there.
train:
  objective: reward
  iterations: 3000
  tempering: 0.003
  learning_rate: 0.005
  action_noise: [1, 0.05]
  policy: {kind: feedforward}
