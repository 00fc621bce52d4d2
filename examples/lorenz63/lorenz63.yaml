# Chaos, read by sensors that can only be simulated: the transport filter needs no density.
model: lorenz63.c
data: lorenz63.csv
parameters: {process_sd: 1, reading_sd: 2}
time: {step: 0.01}
filter: {method: transport}
