# HAPPO on three-agent simple_spread: a smaller policy for each agent, with MAPPO's other settings.
extends: mappo.yml
algorithm: happo
policy: {hidden: [64, 64]}
learner: {minibatches: 4, entropy_coef: 0.01}
