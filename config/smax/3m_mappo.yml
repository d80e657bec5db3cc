# Recurrent MAPPO on three marines against SMAX's three scripted ones.
# It needs the smax extra. docs/benchmarks.md has the results.
algorithm: mappo
max_env_steps: 3_000_000
epoch_steps: 300_000

env: smax/3m
reward: {reward: 1, battle_won: 0}  # A weight of 0 adds the win rate to the scores.

policy:
  actor: gru
  hidden: [128, 64]
  activation: relu
  critic: {name: mlp, params: {hidden: [128, 128]}}
learner:
  num_envs: 256
  rollout_steps: 16
  lr: 3e-3
  gamma: 0.995
  gae_lambda: 0.85
  sgd_epochs: 3
  critic_values: team
  entropy_coef: 0.03
  final_entropy_coef: 0.005
  schedule_steps: 3_000_000
front: {episodes: 128}
