# Near-exact counts of one of two species, filtered and fitted by the fully adapted filter.
model: predators.c
data: predators.csv
parameters: {growth: 2, swing_sd: 0.2, count_sd: 0.02}
priors:
  growth: lognormal(0.5, 0.3)
  swing_sd: lognormal(-1.5, 0.5)
filter: {method: adapted}
fit: {filter: adapted}
