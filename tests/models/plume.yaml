model: plume.c
grid:
  x: {range: [0, 1], cells: 32, boundary: [dirichlet, neumann]}
  y: {range: [0, 1], cells: 24, boundary: [neumann, dirichlet]}
time: {end: 1, step: 0.04}
