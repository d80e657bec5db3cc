# The quick example: prey and predators evolve against each other for about a minute.
# docs/configuration.md lists every setting.
algorithm: moaim
seed: 1000
epochs: 6
island_iterations: 2
mainland_iterations: 3

env:
  name: simple_tag
  params: {num_good: 2, num_adversaries: 3, num_obstacles: 2, continuous_actions: true}

policy: {hidden: [64, 64], activation: tanh}
learner: {lr: 1e-3, gamma: 0.95, num_envs: 16, rollout_steps: 25, sgd_epochs: 4, minibatches: 2}

# `plays` is an agent type. `reward` is a signed weight for each utility.
islands:
  evader: {plays: agent, reward: {tag_score: 1, closest_adversary_distance: 1, boundary_penalty: 0.1}}
  hider: {plays: agent, reward: {closest_landmark_distance: -1}}
  hunter: {plays: adversary, reward: {tag_score: 1, closest_adversary_distance: -1}}

# `team` holds the agent types that a mainland fields. The other agents are its opponents.
mainlands:
  prey: {team: [agent], objectives: {tag_score: max, closest_landmark_distance: min}}
  predators: {team: [adversary], objectives: {tag_score: max, closest_landmark_distance: min}}
