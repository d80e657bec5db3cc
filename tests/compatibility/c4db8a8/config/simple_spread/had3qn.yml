# One discrete action moves the return little, so this needs a deeper critic and more gradient steps.
algorithm: had3qn
max_env_steps: 960_000
ckpt_interval_epochs: 5
env: {name: simple_spread, params: {N: 3}}
front: {episodes: 256}

policy:
  share: type
  activation: relu
  critic: {name: mlp, params: {hidden: [192, 128, 96]}}
learner:
  num_envs: 256
  rollout_steps: 25
  updates_per_epoch: 10
  buffer_size: 200_000
  warmup_steps: 12_800
  gradient_steps: 72
  batch_size: 512
  n_step: 2
  gamma: 0.8
  tau: 0.1
  lr: 3e-3
  critic_lr: 2e-3
  schedule_steps: 960_000
  final_lr_share: 0.1
  epsilon: 0.3
