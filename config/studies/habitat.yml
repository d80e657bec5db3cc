# Tests the claims of the MO-AIM paper on habitat, and what the islands are worth there.
# docs/paper.md has the results and the tuning.
#
#   algatross study config/studies/habitat.yml
env_steps: 6e5
seeds: [1000, 1001, 1002, 1003, 1004]
config: {ckpt_interval_epochs: 1000}

tasks:
  flock:
    config: {extends: ../habitat/moaim.yml}

# The baselines are given the make-up that MO-AIM learnt on the tuning seeds.
algorithms:
  moaim:
  paper:
    algorithm: moaim
    config:
      extends: preset:paper
      emitters: {name: gaussian, params: {sigma: 0.1, batch_size: 1}}
      variation: {sigma: 0.05}
      shaping: null
      policy: &linear {hidden: [], normalise_observations: false, log_std_init: -1}
      learner: &fast {lr: 1e-2, gamma: 0.97}
  momappo:
    config:
      composition: &given {min: {rover: 11, excavator: 6, drone: 3}}
      sweep_algorithm: ippo
      weights: [[1, 1]]
      learner: {num_envs: 32}
  nsga2:
    config: &evolved
      composition: *given
      policy: {<<: *linear, share: type}
      variation: {sigma: 0.1}
  spea2:
    algorithm: nsga2
    config: {<<: *evolved, selection: "examples.search.spea2:SPEA2"}

settings:
  no_migration:
    algorithms: [moaim]
    config: &isolated
      migration: {fraction: 0, return_elites: false}
      island_share: 0.0001  # The islands' steps go to refinement.
  archive_of_one: {algorithms: [moaim], config: {archive_size: 1}}
  even: {algorithms: [moaim], config: {composition: {min: {rover: 7, excavator: 7, drone: 6}}}}

  # A topology has a choice only where a type has several islands. These are paid the team's score.
  six_islands:
    algorithms: [moaim]
    config:
      islands: &sparse
        sparse_rovers: {plays: rover}
        sparse_excavators: {plays: excavator}
        sparse_drones: {plays: drone}
      topology: {lr: 1}
  six_uniform: {algorithms: [moaim], config: {islands: *sparse, topology: {lr: 0}}}

  # Only the islands have a dense reward, as in the paper.
  unshaped:
    algorithms: [moaim]
    config: &unshaped
      shaping: null
      emitters: {name: gaussian, params: {batch_size: 1}}
      policy: *linear
      learner: *fast
  unshaped_no_migration: {algorithms: [moaim], config: {<<: [*unshaped, *isolated]}}
