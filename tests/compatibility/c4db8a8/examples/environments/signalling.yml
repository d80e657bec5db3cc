algorithm: ippo
max_env_steps: 30_000

env:
  name: examples.environments.signalling:Signalling
  params: {doors: 3, words: 5}
