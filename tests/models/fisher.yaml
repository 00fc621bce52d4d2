model: fisher.c
grid:
  x: {range: [-10, 20], cells: 60, boundary: dirichlet}
time: {end: 6, step: 0.1}
