# Removes one part of MO-AIM at a time, on tasks of four kinds. docs/search-quality.md has the
# results. It needs the mo-gymnasium and momaland extras.
#
#   algatross study config/studies/ablations.yml
seeds: [1000, 1001, 1002]
episodes: 64
config: {ckpt_interval_epochs: 1000}

tasks:
  spread:
    config:
      env: simple_spread
      mainlands:
        teams:
          objectives: {coverage: max, effort: min}
          reference_point: {coverage: -60, effort: 26}
      policy: {activation: relu, share: none}
      learner: {num_envs: 32, lr: 3e-3, sgd_epochs: 2, gamma: 0.9, gae_lambda: 0.5}
      team_reward: own
    env_steps: 1_000_000

  concave:
    config:
      env: concave
      mainlands: {teams: {objectives: {west: max, east: max}}}
    env_steps: 300_000
    reference_point: {west: 0, east: 0}
    true_hypervolume: 0.16666667

  concave_treasure:
    config:
      env: {name: mo_gymnasium/deep-sea-treasure-concave-v0, workers: 1}
      mainlands:
        teams:
          objectives: {reward_0: max, reward_1: max}
          reference_point: {reward_0: 0, reward_1: -25}
    env_steps: 100_000
    true_hypervolume: 1155

  item_gathering:
    config:
      env: {name: momaland/moitem_gathering, params: {num_timesteps: 50}, workers: 1}
      mainlands:
        teams:
          objectives:
            reward_0: {goal: max, discount: 0.99, agents: sum}
            reward_1: {goal: max, discount: 0.99, agents: sum}
            reward_2: {goal: max, discount: 0.99, agents: sum}
          reference_point: {reward_0: 0, reward_1: 0, reward_2: 0}
    env_steps: 150_000

algorithms: [moaim]

settings:
  no_imitations: {config: {refinement: {imitations: 0}}}
  no_blends: {config: {refinement: {blends: 0}}}
  linear: {config: {scalariser: linear}}
  no_migration: {config: {migration: {fraction: 0, return_elites: false}}}

  # Spread does not need islands. These show what it costs to name some all the same.
  named_islands:
    tasks: [spread]
    config:
      islands: &named
        coverers: {plays: agent, reward: {coverage: 1}}
        idlers: {plays: agent, reward: {effort: -1}}
  named_fixed_share: {tasks: [spread], config: {islands: *named, island_share: 0.3}}
