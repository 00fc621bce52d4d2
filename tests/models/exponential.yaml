model: exponential.c
parameters: {growth: -1}
time: {end: 1, step: 0.1}
solve:
  probes: [{t: 0.5}, {t: 1}]
