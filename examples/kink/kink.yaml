# An unknown drift, learnt as a Gaussian process.
model: kink.c
data: kink.csv
parameters: {reading_sd: 0.3}
priors:
  drift: normal(0, 3)
  length: lognormal(-2, 0.7)
  process_sd: lognormal(0, 1)
