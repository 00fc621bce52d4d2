# Fit a drug's kinetics to a table of doses and samples, some below the detection limit.
# The data are simulated, with absorption 1.2, clearance 4, volume 30 and noise 0.2.
model: repeated-doses.c
data:
  file: repeated-doses.csv
  columns: {dose: AMT, concentration: DV}
parameters: {limit: 0.5}
priors:
  absorption: lognormal(0, 0.5)
  clearance: lognormal(log(5), 0.5)
  volume: lognormal(log(40), 0.5)
  noise: lognormal(-1, 1)
