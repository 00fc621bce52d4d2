model: house.c
priors:
  air_lag: lognormal(0, 0.4)
  wall_lag: lognormal(2.5, 0.5)
  gain: lognormal(0.7, 0.3)
actions:
  power: [0, 3]
time: {interval: 0.5, horizon: 48, step: 0.1}
