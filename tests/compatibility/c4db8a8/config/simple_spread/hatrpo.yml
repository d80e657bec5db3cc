# HATRPO on three-agent simple_spread. `lr`, `sgd_epochs` and `minibatches` are the critic's.
extends: haa2c.yml
algorithm: hatrpo
max_env_steps: 5e6
policy: {hidden: [64, 64]}
learner:
  max_kl: 0.02
  gamma: 0.93
  sgd_epochs: 2
  minibatches: 4
  schedule_steps: 5e6
  entropy_coef: null
  final_entropy_coef: null
