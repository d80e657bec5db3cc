# From launch to a return of -10 per agent. Every contestant gets these settings.
extends: spread_1x256.yml

policy:
  activation: relu
  normalise_observations: false
  actor: &nearest
    name: nearest
    params:
      tokens:
        landmarks: {start: 4, count: 3, size: 2}
        others: {start: 10, count: 2, size: 2}
  critic: *nearest

learner:
  num_envs: 128
  lr: 3e-3
  gamma: 0.85
  gae_lambda: 0.3
  sgd_epochs: 1
  minibatches: 12
