model: glider.c
data: {file: glider.csv, group: flight}
parameters: {gusts: 0.7, reading_sd: 0.5}
time: {start: 0, step: 0.5}
islands: {size: 32}
filter: {particles: 64, replicates: 2, iterations: 2, localisation: 1, quantiles: 0.5}
