# A sweep of weights on the mainland of moaim.yml.
extends: moaim.yml
algorithm: momappo
weights: uniform
n_weights: 6
learner: {lr: 3e-3, gamma: 0.9, gae_lambda: 0.8}
