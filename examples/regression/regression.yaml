# The posterior and the evidence of a model with no state, by a tempered sampler.
model: regression.c
data: regression.csv
priors:
  intercept: normal(0, 10)
  slope: normal(0, 10)
fit: {method: tempered}
