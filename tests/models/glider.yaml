model: glider.c
data: {file: glider.csv, group: flight}
parameters: {gusts: 0.7, reading_sd: 0.5}
time: {start: 0, step: 0.5}
