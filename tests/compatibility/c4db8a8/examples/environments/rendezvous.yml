algorithm: ippo
max_env_steps: 30_000

env:
  name: examples.environments.rendezvous:Rendezvous
  params: {robots: 3}

reward: {distance: -1, fuel: -0.05}
