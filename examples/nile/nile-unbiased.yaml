# The Nile's level with no bias, and with a standard error for each year's mean.
model: nile.c
data: nile.csv
parameters: {log_noise_variance: 9.6223837954, log_drift_variance: 7.2924052474}
smooth: {method: unbiased}
