# Fit a pair of differential equations to yearly counts of lynx and hares.
# lynx.csv is from `nestor simulate`, with birth 0.55, predation 0.028, death 0.8, conversion 0.024,
# 34 hares and 6 lynx at first, and both noises 0.25.
model: lynx.c
data: lynx.csv
priors:
  birth: lognormal(0, 0.5)
  predation: lognormal(log(0.05), 1)
  death: lognormal(0, 0.5)
  conversion: lognormal(log(0.05), 1)
  first_hares: lognormal(log(10), 1)
  first_lynx: lognormal(log(10), 1)
  hare_noise: lognormal(-1, 1)
  lynx_noise: lognormal(-1, 1)
