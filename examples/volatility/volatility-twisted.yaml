# The DAX's likelihood, crash and all, by a filter that looks ahead to all of the data.
model: volatility.c
data: dax.csv
parameters: {mu: -0.25, rho: 0.96, sigma: 0.21}
filter: {method: twisted}
