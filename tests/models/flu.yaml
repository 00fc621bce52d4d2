model: flu.c
data: bsflu.csv
parameters: {Beta: 3, muI: 1, muQ: 0.5, rho: 0.95}
time: {start: 0, step: 1/12}
