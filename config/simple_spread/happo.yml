# HAPPO on three-agent simple_spread: a policy for each agent, with MAPPO's settings.
extends: mappo.yml
algorithm: happo
learner: {minibatches: 4}
