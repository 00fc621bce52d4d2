model: cube.c
grid:
  x: {range: [0, 1], cells: 6, boundary: [dirichlet, neumann]}
  y: {range: [0, 2], cells: 9, boundary: neumann}
  z: {range: [0, 2], cells: 14, boundary: periodic}
time: {end: 0.5, step: 0.05}
