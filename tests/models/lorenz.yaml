model: lorenz.c
data: lorenz.csv
