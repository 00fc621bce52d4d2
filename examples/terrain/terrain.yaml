# Terrain navigation: a filter's many guesses at an aircraft's place collapse to one.
model: terrain.c
data: terrain.csv
parameters: {gusts: 0.1, reading_sd: 15}
priors:
  gusts: lognormal(-2, 0.7)
  reading_sd: lognormal(2.7, 0.5)
filter: {particles: 100000, forecast: 10}
