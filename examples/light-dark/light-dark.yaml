# Go to the light to find out where you are, and then to the origin.
model: light-dark.c
actions:
  east_push: [-1, 1]
  north_push: [-1, 1]
time: {interval: 0.1, horizon: 30}
train:
  objective: reward
