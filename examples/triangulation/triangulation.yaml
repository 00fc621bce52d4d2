# Steer to the origin on time, from bearings alone.
model: triangulation.c
actions:
  rudder: [-1, 1]
time: {interval: 1, horizon: 30}
train:
  objective: reward
