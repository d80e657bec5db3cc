algorithm: ippo
max_env_steps: 30_000

env:
  name: examples.environments.foraging:Foraging
  params: {foragers: 2, length: 9}

reward: {reward_0: 1, reward_1: 0.02}
