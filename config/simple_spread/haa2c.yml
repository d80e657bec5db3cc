# HAA2C on three-agent simple_spread. With no clip, it makes one pass over each rollout.
extends: happo.yml
algorithm: haa2c
max_env_steps: 3e6
learner: {sgd_epochs: 1, minibatches: 6, schedule_steps: 3e6}
