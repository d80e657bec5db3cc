# Tasks from MO-Gymnasium whose true fronts are known, with every setting at its default.
# The true hypervolumes are those of each task's own `pareto_front`. docs/search-quality.md has the
# results. It needs the mo-gymnasium extra.
#
#   algatross study config/studies/mo_gymnasium.yml
seeds: [1000, 1001, 1002, 1003, 1004]
episodes: 16
config: {ckpt_interval_epochs: 1000}

tasks:
  treasure:
    config:
      env: {name: mo_gymnasium/deep-sea-treasure-v0, workers: 1}
      mainlands:
        teams:
          objectives:
            reward_0: {goal: max, discount: 0.99}
            reward_1: {goal: max, discount: 0.99}
          reference_point: {reward_0: 0, reward_1: -50}
    env_steps: 100_000
    true_hypervolume: 854.85

  concave_treasure:
    config:
      env: {name: mo_gymnasium/deep-sea-treasure-concave-v0, workers: 1}
      mainlands:
        teams:
          objectives:
            reward_0: {goal: max}
            reward_1: {goal: max}
          reference_point: {reward_0: 0, reward_1: -25}
    env_steps: 100_000
    true_hypervolume: 1155

  fruit_tree:
    config:
      env: {name: mo_gymnasium/fruit-tree-v0, workers: 1}
      mainlands:
        teams:
          objectives:
            reward_0: {goal: max, discount: 0.99}
            reward_1: {goal: max, discount: 0.99}
            reward_2: {goal: max, discount: 0.99}
            reward_3: {goal: max, discount: 0.99}
            reward_4: {goal: max, discount: 0.99}
            reward_5: {goal: max, discount: 0.99}
          reference_point: {reward_0: 0, reward_1: 0, reward_2: 0, reward_3: 0, reward_4: 0, reward_5: 0}
    env_steps: 200_000
    true_hypervolume: 9302.38

  minecart:
    config:
      env: {name: mo_gymnasium/minecart-v0, workers: 1}
      mainlands:
        teams:
          objectives:
            reward_0: {goal: max, discount: 0.98}
            reward_1: {goal: max, discount: 0.98}
            reward_2: {goal: max, discount: 0.98}
          reference_point: {reward_0: -1, reward_1: -1, reward_2: -200}
    env_steps: 1_000_000
    true_hypervolume: 668.18

algorithms: [moaim]
