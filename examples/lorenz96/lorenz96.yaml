# Forty chaotic states, followed by an ensemble Kalman filter of 32 members.
model: lorenz96.c
data: lorenz96.csv
parameters: {forcing: 8, reading_sd: 1}
time: {step: 0.025}
filter: {method: enkf, particles: 32, replicates: 1}
