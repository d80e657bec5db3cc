# HAA2C on three-agent simple_spread. With no clip, its actors need a lower learning rate.
extends: happo.yml
algorithm: haa2c
max_env_steps: 7e6
learner: {minibatches: 6, lr: 7e-4, critic_lr: 3e-3, schedule_steps: 7e6}
