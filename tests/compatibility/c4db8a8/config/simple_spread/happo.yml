# HAPPO on three-agent simple_spread. Each agent has its own policy, and so a third of the samples.
extends: mappo.yml
algorithm: happo
learner: {lr: 3e-3, gae_lambda: 0.15, clip: 0.15, entropy_coef: 0.025, sgd_epochs: 5}
