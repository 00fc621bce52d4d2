model: rod.c
parameters: {conductivity: 0.1}
priors:
  conductivity: lognormal(-2, 1)
grid:
  x: {range: [0, 1], cells: 4, boundary: dirichlet}
time: {end: 1, step: 0.1}
data: {file: rod.csv, noise: 0.01}
solve: {window: 6, samples: 1, probes: [{t: 0.9, x: 0.4}]}
