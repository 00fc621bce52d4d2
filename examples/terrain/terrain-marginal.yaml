# Terrain navigation, with a Kalman filter in each particle for its speed.
model: terrain.c
data: terrain.csv
parameters: {gusts: 0.1, reading_sd: 15}
filter:
  method: marginal
  linear: [east_speed, north_speed]
