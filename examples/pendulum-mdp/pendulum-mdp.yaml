# Swing a pendulum up and hold it, seeing its whole state.
model: pendulum-mdp.c
actions:
  torque: [-5, 5]
time: {interval: 0.05, horizon: 100}
train:
  objective: reward
  action_noise: 2   # with less, about one seed in five settles on a poor swing
