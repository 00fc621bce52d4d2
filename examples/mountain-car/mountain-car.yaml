# Reach the flag with as little fuel as may be. The episode ends there.
model: mountain-car.c
actions:
  force: [-1, 1]
time: {interval: 5, step: 1, horizon: 40}
