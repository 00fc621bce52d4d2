# Fit a drug's absorption and clearance to samples at irregular times.
model: theophylline.c
data: theophylline.csv
parameters: {dose: 4.02}
# The two rates can swap with no change to the curve. Only the priors tell them apart.
priors:
  elimination: lognormal(-2.5, 1)
  absorption: lognormal(0.5, 1)
  clearance: lognormal(-3.5, 1)
  noise: lognormal(-0.5, 1)
