# The published cart-pole benchmark: 22 nats, since the pole has almost no noise.
# That figure is set by the 1e-8 added to the variance; cartpole-well-posed.yaml has real noise.
model: cartpole.c
parameters: {cart_noise: 0.1, pole_noise: 0}
priors:
  length: lognormal(0, 0.1)
  pole_mass: lognormal(0, 0.1)
  cart_mass: lognormal(0, 0.1)
actions:
  force: [-5, 5]
time: {interval: 0.05, horizon: 50}
train:
  objective: information
