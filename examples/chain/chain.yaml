# A chain of 100 states, where a bootstrap filter collapses and nested SMC does not.
model: chain.c
data: chain.csv
parameters: {kept: 0.5, passed: 0.4, reading_sd: 0.25}
filter: {method: nested}
