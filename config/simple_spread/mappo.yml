# MAPPO on three-agent simple_spread. docs/results.md has its results.
algorithm: mappo
max_env_steps: 10e6
ckpt_interval_epochs: 2
env: {name: simple_spread, params: {N: 3}}
front: {episodes: 256}

policy: {hidden: [64, 64], activation: relu}
learner:
  num_envs: 160
  rollout_steps: 25
  updates_per_epoch: 125
  lr: 2e-3
  gamma: 0.9
  gae_lambda: 0.6
  entropy_coef: 0.01
  final_entropy_coef: 0
  critic_values: team
  sgd_epochs: 2
  minibatches: 6
  schedule_steps: 10e6
