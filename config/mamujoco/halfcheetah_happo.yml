# HAPPO on HalfCheetah, with one agent for each leg.
# It needs `pip install gymnasium-robotics`. docs/benchmarks.md has the results.
algorithm: happo
max_env_steps: 2_000_000
epoch_steps: 200_000

env: mamujoco/HalfCheetah-2x3

policy: {hidden: [128, 128], log_std_init: -0.7}
learner:
  num_envs: 20
  rollout_steps: 200
  gae_lambda: 0.92
  sgd_epochs: 8
  entropy_coef: 0
  critic_values: team
  schedule_steps: 2_000_000
  final_lr_share: 0.1
front: {episodes: 4}
