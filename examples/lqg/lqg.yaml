# Bring a mass to rest from noisy readings. The best return is -2.2045.
model: lqg.c
actions:
  push: {typical: 5}
time: {interval: 0.1, horizon: 50}
train:
  objective: reward
