# A belief with four modes, which the transport filter keeps.
model: bimodal.c
data: bimodal.csv
parameters: {noise_sd: 0.316227766}
time: {start: 0}
filter: {method: transport, keep_sample: true}
