# The DAX's hidden volatility. The crash of day 35 takes many particles to explain.
model: volatility.c
data: dax.csv
parameters: {mu: -0.25, rho: 0.96, sigma: 0.21}
# Returns of exactly 0 make the likelihood unbounded as sigma grows, so it has a limit.
priors:
  mu: normal(0, 2)
  rho: uniform(-1, 1)
  sigma: uniform(0, 1)
filter: {particles: 100000}
fit: {method: pgas}
