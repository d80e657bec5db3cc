# Two agents have eight steps to gather items of three kinds, too few to fetch them all.
# Needs the momaland extra.
algorithm: moaim
epochs: 8

env: {name: momaland/moitem_gathering, params: {num_timesteps: 8}}

learner: {num_envs: 16, rollout_steps: 8, lr: 3e-3, entropy_coef: 0.02}
fitness_episodes: 4
# The task has no chance in it, so one greedy episode is a team's exact score.
selection: {episodes: 1}
front: {episodes: 1}

islands:
  first: {plays: agent, reward: {reward_0: 1}}
  second: {plays: agent, reward: {reward_1: 1}}
  third: {plays: agent, reward: {reward_2: 1}}
  any: {plays: agent, reward: {reward_0: 1, reward_1: 1, reward_2: 1}}

mainlands:
  gatherers:
    objectives:
      first_kind: {utility: reward_0, goal: max, agents: sum}
      second_kind: {utility: reward_1, goal: max, agents: sum}
      third_kind: {utility: reward_2, goal: max, agents: sum}
