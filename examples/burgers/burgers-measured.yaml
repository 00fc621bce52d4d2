# The viscosity in Burgers' equation, from noisy readings.
# They are simulated: the exact solution at a viscosity of 0.05, with noise of sd 0.01.
model: burgers.c
parameters: {viscosity: 0.1}
priors:
  viscosity: lognormal(-3, 1)
grid:
  x: {range: [-1, 1], cells: 40, boundary: dirichlet}
time: {end: 1, step: 0.02}
data: {file: burgers-readings.csv, noise: 0.01}
