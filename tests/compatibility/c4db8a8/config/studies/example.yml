# A small study: three algorithms and one ablation on simple_spread. docs/studies.md has every key.
#
#   algatross study config/studies/example.yml
env_steps: 150_000
seeds: [1, 2, 3]
episodes: 64

tasks:
  spread:
    config:
      extends: ../simple_spread/moaim.yml
      # Short epochs, to suit the small budget.
      warmup_iterations: 1
      island_iterations: 1
      mainland_iterations: 2
      candidate_updates: 4
      n_teams: 12
      selection: {episodes: 8}
      front: {episodes: 16}
      policy: {hidden: [32]}
      learner: {lr: 3e-3, num_envs: 8, updates_per_epoch: 10}

algorithms:
  moaim:
  momappo:
  nsga2:
    config: {policy: {hidden: []}}

settings:
  no_migration:
    algorithms: [moaim]
    config: {migration: {fraction: 0, return_elites: false}}
