# The Brusselator: two chemicals react and diffuse round a ring.
model: brusselator.c
parameters: {a: 1, b: 3, diffusion: 0.002}
grid:
  x: {range: [0, 1], cells: 64, boundary: periodic}
time: {end: 10, step: 0.05}
solve:
  probes: [{t: 10, x: 0.5}]
