# The single-file PPO on three-agent simple_spread. docs/results.md has its results.
algorithm: cleanrl_ppo
max_env_steps: 1_024_000
ckpt_interval_epochs: 4
env: {name: simple_spread, params: {N: 3}}
front: {episodes: 256}

policy: {hidden: [64, 64], activation: relu}
learner:
  num_envs: 128
  rollout_steps: 25
  updates_per_epoch: 20
  lr: 2e-3
  gamma: 0.9
  gae_lambda: 0.8
  entropy_coef: 0.01
  sgd_epochs: 3
  minibatches: 4
  schedule_steps: 1_280_000
