# HATRPO on three-agent simple_spread. `lr`, `sgd_epochs` and `minibatches` are the critic's.
extends: mappo.yml
algorithm: hatrpo
max_env_steps: 4e6
policy: {hidden: [64, 64]}
learner:
  max_kl: 0.02
  sgd_epochs: 2
  minibatches: 4
  schedule_steps: 4e6
  entropy_coef: null
  final_entropy_coef: null
