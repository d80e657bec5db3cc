# Two tasks from MOMAland, with every setting at its default. docs/search-quality.md has the results,
# beside those of outside peers. It needs the momaland extra.
#
#   algatross study config/studies/momaland.yml
env_steps: 150_000
seeds: [1000, 1001, 1002, 1003, 1004]
episodes: 4
config: {ckpt_interval_epochs: 1000}

tasks:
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

  catch:
    config:
      env: {name: momaland/catch, workers: 1}
      mainlands:
        teams:
          objectives:
            reward_0: {goal: max, discount: 0.99, agents: sum}
            reward_1: {goal: max, discount: 0.99, agents: sum}
          reference_point: {reward_0: -40, reward_1: -40}

algorithms: [moaim]
