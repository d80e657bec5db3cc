# IPPO in the robot warehouse, where four robots fetch the shelves that are asked for.
# It needs `pip install rware`. docs/benchmarks.md has the results.
algorithm: ippo
max_env_steps: 600_000
epoch_steps: 100_000

env: gymnasium/rware-tiny-4ag-easy-v2

policy: {hidden: [128, 128], activation: relu}
learner:
  num_envs: 16
  rollout_steps: 125
  gamma: 0.99
  gae_lambda: 0.95
  entropy_coef: 0.03
  final_entropy_coef: 0.005
  schedule_steps: 1_000_000
  final_lr_share: 0.1
front: {episodes: 8}
