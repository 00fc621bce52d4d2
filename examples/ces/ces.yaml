# Learn what a person values, from 10 comparisons of two baskets of goods.
model: ces.c
priors:
  rho: uniform(0.01, 1)
  shares: dirichlet(1, 1, 1)
  sensitivity: lognormal(1, 3)
actions:
  first: [1e-6, 100]
  second: [1e-6, 100]
time: {horizon: 10}
train:
  objective: information
