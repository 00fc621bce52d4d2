model: michaelis_menten.c
priors:
  max_rate: uniform(20, 200)
  half_saturation: uniform(20, 200)
actions:
  substrate: [0, 400]
time: {horizon: 20}
