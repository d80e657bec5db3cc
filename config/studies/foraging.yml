# Asks what the islands are worth on cooperative level-based foraging, which is sparse and coupled.
# docs/paper.md has the results. It needs `pip install lbforaging`.
#
#   algatross study config/studies/foraging.yml
env_steps: 2e5
seeds: [1000, 1001, 1002, 1003, 1004]
config: {ckpt_interval_epochs: 1000}

tasks:
  foraging:
    config:
      env: {name: "examples.environments.level_based_foraging:LevelBasedForaging", workers: 1}
      islands:
        seekers: {plays: forager, reward: &dense {info.approach: 0.02, info.tried: 0.1}}
        collectors: {plays: forager}
      shaping: {forager: *dense}
      mainlands:
        teams:
          objectives:
            food: {utility: reward, goal: max, agents: sum}
            moves: {utility: info.moves, goal: min}
          reference_point: {food: 0, moves: 50}
      learner: {lr: 3e-3}

algorithms:
  moaim: {config: {topology: {lr: 1}}}
  momappo: {config: {sweep_algorithm: ippo, weights: [[1, 0], [3, 1]]}}

settings:
  no_migration:
    algorithms: [moaim]
    config:
      migration: {fraction: 0, return_elites: false}
      island_share: 0.0001  # The islands' steps go to refinement.
  archive_of_one: {algorithms: [moaim], config: {archive_size: 1}}
  uniform: {algorithms: [moaim], config: {topology: {lr: 0}}}
