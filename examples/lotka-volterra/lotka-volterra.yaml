# Lotka-Volterra: predators and prey, as two ODEs with no grid.
model: lotka-volterra.c
parameters: {birth: 1.1, predation: 0.4, death: 0.4, conversion: 0.1}
time: {end: 50, step: 0.1}
solve:
  probes: [{t: 25}, {t: 50}]
