# MAPPO on level-based foraging, where two players must load each food together.
# It needs `pip install lbforaging`. docs/benchmarks.md has the results.
algorithm: mappo
max_env_steps: 2_000_000
epoch_steps: 100_000

env: gymnasium/Foraging-8x8-2p-2f-coop-v3
team_reward: sum

policy: {hidden: [128, 128], activation: relu}
learner:
  num_envs: 50
  rollout_steps: 32
  lr: 2e-3
  gamma: 0.95
  entropy_coef: 0.01
  critic_values: team
  schedule_steps: 2_000_000
  final_lr_share: 0.1
front: {episodes: 50}
