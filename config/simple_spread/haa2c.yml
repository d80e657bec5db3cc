# HAA2C on three-agent simple_spread. With no clip, it makes one pass over each rollout.
extends: mappo.yml
algorithm: haa2c
max_env_steps: 6e6
learner: {gamma: 0.9, sgd_epochs: 1, entropy_coef: 0.03, schedule_steps: 6e6}
