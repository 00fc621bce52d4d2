# The same chain of 100 states, by divide-and-conquer SMC.
model: chain.c
data: chain.csv
parameters: {kept: 0.5, passed: 0.4, reading_sd: 0.25}
filter: {method: divide_and_conquer}
