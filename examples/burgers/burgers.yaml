# Burgers' equation: a sine wave steepens into a shock.
model: burgers.c
parameters: {viscosity: 0.01}
grid:
  x: {range: [-1, 1], cells: 80, boundary: dirichlet}
time: {end: 1.5, step: 0.01}
solve:
  probes: [{t: 0.6, x: -0.5}, {t: 0.6, x: -0.05}, {t: 1.2, x: -0.01}]
