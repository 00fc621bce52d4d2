model: nutria.c
data: nutria.csv
