# What a slightly longer memory does to the DAX's likelihood, by coupled filters.
model: volatility.c
data: dax.csv
parameters: {mu: -0.25, rho: 0.96, sigma: 0.21}
filter:
  method: coupled
  against: {rho: 0.965}
