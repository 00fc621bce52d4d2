model: outbreak.c
parameters: {beta: 0.4, gamma: 0.2}
priors:
  beta: lognormal(-1, 0.5)
time: {interval: 7, step: 1/3, horizon: 4}
