# The wave equation: a string vibrates in two modes.
model: wave.c
parameters: {speed: 2}
grid:
  x: {range: [0, 1], cells: 100, boundary: dirichlet}
time: {end: 1, step: 0.004}
solve:
  probes: [{t: 0.8, x: 0.3}]
