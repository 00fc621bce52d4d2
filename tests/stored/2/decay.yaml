model: decay.c
priors:
  rate: normal(0.5, 0.02)
actions:
  wait: {range: [0.1, 10], scale: log}
time: {interval: wait, horizon: 3}
train: {objective: information_and_reward, iterations: 30, policy: {encoder: 4, recurrent: 4, head: []}}
evaluate: {episodes: 4, baselines: []}
