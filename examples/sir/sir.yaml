# Fit an SIR outbreak to weekly reports by date, and forecast it.
model: sir.c
data: sir.csv
# The data were drawn in daily steps. A shorter step is another model, and Nestor warns of that.
time: {start: 2024-01-01, step: 1}
parameters: {population: 50000, reproduction: 1.5, infectious_days: 5, reported_share: 0.3}
priors:
  reproduction: lognormal(0.5, 0.4)
  infectious_days: lognormal(1.6, 0.3)
  reported_share: beta(2, 4)
fit: {forecast: 6}
