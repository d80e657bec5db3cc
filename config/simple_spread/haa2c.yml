# HAA2C on three-agent simple_spread. With no clip, it makes one pass over each rollout.
extends: mappo.yml
algorithm: haa2c
max_env_steps: 4e6
learner: {sgd_epochs: 1, minibatches: 4, lr: 3e-3, schedule_steps: 4e6}
