# HAPPO on three-agent simple_spread: a policy for each agent, with most of MAPPO's settings.
extends: mappo.yml
algorithm: happo
learner: {lr: 5e-3, gamma: 0.9, gae_lambda: 0.3, minibatches: 4, entropy_coef: 0.01}
