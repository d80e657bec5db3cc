env: {name: simple_spread, params: {N: 3}}
epochs: 10
udp: examples.search.difference_rewards:DifferenceRewards
team_reward: own  # Otherwise the team's mean would replace each agent's own reward.
policy: {activation: relu}
learner: {num_envs: 32, lr: 3e-3, sgd_epochs: 2, gamma: 0.9, gae_lambda: 0.5}
mainlands:
  teams:
    objectives: {coverage: max, effort: min}
    reference_point: {coverage: -60, effort: 26}
