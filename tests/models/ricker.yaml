model: ricker.c
data: parus.csv
parameters: {r: 0.7, K: 200, sigma: 0.22}
priors:
  r: lognormal(0, 1)
  K: lognormal(5, 1)
  sigma: lognormal(-1, 1)
