# Steps of this task are cheap, so it plays many worlds for each gradient step.
algorithm: matd3
max_env_steps: 768_000
ckpt_interval_epochs: 4
env: {name: simple_spread, params: {N: 3, continuous_actions: true}}
front: {episodes: 256}

policy:
  share: type
  activation: relu
  critic: {name: mlp, params: {hidden: [128, 128]}}
learner:
  num_envs: 256
  rollout_steps: 25
  updates_per_epoch: 10
  warmup_steps: 12_800
  gradient_steps: 32
  batch_size: 384
  gamma: 0.85
  tau: 0.1
  lr: 2e-3
  critic_lr: 3e-3
  schedule_steps: 960_000
  final_lr_share: 0.15
  exploration_noise: 0.4
  target_noise: 0.1
