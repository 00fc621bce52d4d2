# Sharp readings of range and bearing, which a guided filter heeds as it moves its particles.
model: radar.c
data: radar.csv
parameters: {drift_sd: 0.5, range_sd: 0.03, bearing_sd: 0.001}
filter: {method: guided}
