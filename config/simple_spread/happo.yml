# HAPPO on three-agent simple_spread. Each agent has its own policy, and so a third of the samples.
extends: mappo.yml
algorithm: happo
policy: {hidden: [64, 64, 64]}
learner:
  num_envs: 160
  updates_per_epoch: 125
  gae_lambda: 0.3
  clip: 0.12
  entropy_coef: 0.025
  sgd_epochs: 6
  minibatches: 4
