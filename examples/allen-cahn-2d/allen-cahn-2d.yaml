# The Allen-Cahn equation in a square: an oval drop of one phase grows rounder.
model: allen-cahn-2d.c
parameters: {diffusion: 0.02}
grid:
  x: {range: [-1, 1], cells: 64, boundary: dirichlet}
  y: {range: [-1, 1], cells: 64, boundary: dirichlet}
time: {end: 0.5, step: 0.01}
solve:
  probes: [{t: 0.5, x: 0.5, y: 0}]
