model: pharmacokinetic.c
priors:
  absorption: lognormal(0, sqrt(0.05))
  elimination: lognormal(log(0.1), sqrt(0.05))
  volume: lognormal(log(20), sqrt(0.05))
actions:
  hour: [0, 24]
time: {horizon: 10}
