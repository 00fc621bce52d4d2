# Find the hidden regimes of a series, or fit how they switch.
model: regimes.c
data: regimes.csv
parameters:
  after_boom: [0.95, 0.04, 0.01]
  after_stagnation: [0.06, 0.9, 0.04]
  after_slump: [0.02, 0.18, 0.8]
  boom: 1
  slump: -2
  noise: 0.6
priors:
  after_boom: dirichlet(8, 1, 1)
  after_stagnation: dirichlet(1, 8, 1)
  after_slump: dirichlet(1, 1, 8)
  boom: truncated(normal(1, 1), 0, inf)
  slump: truncated(normal(-1, 1), -inf, 0)
  noise: lognormal(0, 1)
