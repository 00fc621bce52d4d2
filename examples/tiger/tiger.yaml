# Choose when to stop listening and open a door. The best policy earns 20.39.
model: tiger.c
actions:
  choice: {choices: [listen, left, right]}
time: {horizon: 20, observe_start: false}
