# RLlib's PPO on three-agent simple_spread. docs/results.md has its results.
algorithm: rllib_ppo
max_env_steps: 60_000
env: {name: simple_spread, params: {N: 3}}
front: {episodes: 256}

policy: {hidden: [64, 64], activation: relu}
learner:
  num_envs: 20
  rollout_steps: 50
  updates_per_epoch: 10
  lr: 2e-3
  gamma: 0.9
  gae_lambda: 0.8
  entropy_coef: 0.01
  sgd_epochs: 5
  minibatches: 4
  schedule_steps: 80_000
