# The Allen-Cahn equation: a mixture separates into two phases.
model: allen-cahn.c
parameters: {diffusion: 0.005}
grid:
  x: {range: [-1, 1], cells: 200, boundary: dirichlet}
time: {end: 1, step: 0.01}
solve:
  probes: [{t: 1, x: 0}, {t: 1, x: 0.2}, {t: 1, x: 0.5}, {t: 1, x: 0.6}]
