# QMIX on level-based foraging, where two players must load each food together.
# It needs `pip install lbforaging`. docs/benchmarks.md has the results.
algorithm: qmix
epochs: 20
epoch_steps: 100_000

env: gymnasium/Foraging-8x8-2p-2f-coop-v3
team_reward: sum

learner:
  num_envs: 32
  rollout_steps: 16
  lr: 1e-3
  gamma: 0.95
  batch_size: 512
  gradient_steps: 6
  buffer_size: 250_000
  epsilon_steps: 200_000
  schedule_steps: 2_000_000
  final_lr_share: 0.2
front: {episodes: 50}
