# HAPPO on three-agent simple_spread: a policy for each agent, with most of MAPPO's settings.
extends: mappo.yml
algorithm: happo
policy: {hidden: [64, 64, 64]}
learner: {minibatches: 4, entropy_coef: 0.01}
