# HAA2C on three-agent simple_spread. With no clip, it makes one pass over each rollout.
extends: mappo.yml
algorithm: haa2c
policy: {hidden: [64, 64, 64]}
learner:
  num_envs: 160
  updates_per_epoch: 125
  lr: 3e-3
  gae_lambda: 0.4
  sgd_epochs: 1
  entropy_coef: 0.03
