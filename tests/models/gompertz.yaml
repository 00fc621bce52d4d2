model: gompertz.c
data: parus.csv
