model: bend.c
data: bend.csv
priors:
  drift: normal(0, 2)
  process_sd: lognormal(0, 0.5)
fit: {method: conjugate, warmup: 4, iterations: 6, chains: 2, particles: 16, paths: 2, quantiles: [0.1, 0.9]}
