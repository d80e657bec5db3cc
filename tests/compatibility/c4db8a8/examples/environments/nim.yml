algorithm: ippo
max_env_steps: 30_000

env:
  name: examples.environments.nim:Nim
  params: {stones: 10}
