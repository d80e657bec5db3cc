# MAPPO on three-agent simple_spread. docs/results.md has its results.
algorithm: mappo
max_env_steps: 10e6
ckpt_interval_epochs: 5
env: {name: simple_spread, params: {N: 3}}
front: {episodes: 512}

# Which landmark or teammate comes first in an observation means nothing, so they are sorted.
policy:
  hidden: [96, 96, 64]
  activation: relu
  normalise_observations: false
  actor:
    name: nearest
    params:
      tokens:
        landmarks: {start: 4, count: 3, size: 2}
        others: {start: 10, count: 2, size: 2}
  critic:  # It sees the three observations joined, of 18 entries each.
    name: nearest
    params:
      tokens:
        landmarks_0: {start: 4, count: 3, size: 2}
        landmarks_1: {start: 22, count: 3, size: 2}
        landmarks_2: {start: 40, count: 3, size: 2}

learner:
  num_envs: 320
  rollout_steps: 25
  updates_per_epoch: 50
  critic_values: team
  lr: 5e-3
  gamma: 0.9
  gae_lambda: 0.2
  entropy_coef: 0.015
  final_entropy_coef: 0
  sgd_epochs: 4
  minibatches: 6
  schedule_steps: 10e6
