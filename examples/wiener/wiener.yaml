# A linear system behind an unknown curve, both learnt with conjugate updates.
model: wiener.c
data: wiener.csv
priors:
  curve: normal(0, 1.5)
  length: lognormal(-1.5, 0.7)
  feedback: normal(0, 1)
  process_sd: lognormal(-1, 1)
  reading_sd: lognormal(-1, 1)
