algorithm: examples.algorithms.reinforce:Reinforce
max_env_steps: 30_000
env: examples.environments.signalling:Signalling
learner: {lr: 0.01}
