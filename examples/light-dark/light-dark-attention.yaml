# The same task, for a policy that reads its belief by attention.
model: light-dark.c
actions:
  east_push: [-1, 1]
  north_push: [-1, 1]
time: {interval: 0.1, horizon: 30}
train:
  objective: reward
  policy: {kind: attention}
