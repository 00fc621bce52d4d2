# The cart-pole with noise on both the cart and the pole.
model: cartpole.c
parameters: {cart_noise: 0.1, pole_noise: 0.1}
priors:
  length: lognormal(0, 0.1)
  pole_mass: lognormal(0, 0.1)
  cart_mass: lognormal(0, 0.1)
actions:
  force: [-5, 5]
time: {interval: 0.05, horizon: 50}
train:
  objective: information
