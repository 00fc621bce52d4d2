# Choose doses and sampling times to learn how a patient handles a drug, safely.
model: dosing.c
priors:
  absorption: lognormal(0.4, 0.5)
  clearance: lognormal(1, 0.3)
  volume: lognormal(3.5, 0.2)
actions:
  dose: [0, 400]
  wait: {range: [0.25, 12], scale: log}
time: {interval: wait, horizon: 6, observe_start: false}
train:
  objective: information_and_reward
