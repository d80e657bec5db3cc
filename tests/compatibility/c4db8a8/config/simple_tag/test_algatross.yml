# The quick example: prey and predators evolve against each other for about a minute.
# docs/config-reference.md lists every setting.
algorithm: moaim
seed: 1000
epochs: 5
island_iterations: 1
mainland_iterations: 3
n_teams: 24
front: {episodes: 128}
refinement: {updates: 10}

env:
  name: simple_tag
  params: {num_good: 2, num_adversaries: 3, num_obstacles: 2, continuous_actions: true}

policy: {hidden: [64, 64], activation: tanh, log_std_init: 0}
learner: {lr: 3e-3, gamma: 0.9, gae_lambda: 0.8, num_envs: 32, rollout_steps: 25, minibatches: 2}
emitters: {name: gaussian, params: {sigma: 0.01, batch_size: 2}}

# `plays` is an agent type. `reward` is a signed weight for each utility.
islands:
  evader:
    plays: agent
    reward: {tag_score: 1, closest_adversary_distance: 3, boundary_penalty: 0.1}
    seats: all  # A candidate plays every agent of its type, rather than one beside partners.
    candidate_updates: 40
  hider:
    plays: agent
    reward: {closest_landmark_distance: -1}
    candidate_updates: 5
  hunter:
    plays: adversary
    reward: {tag_score: 0.2, closest_adversary_distance: -1}
    seats: all
    candidate_updates: 25
    opponents: {agent: random}  # The other units meet the evolving teams, which is the default.
  lurker:
    plays: adversary
    reward: {closest_landmark_distance: -1}
    candidate_updates: 5

# `team` holds the agent types that a mainland fields. The other agents are its opponents.
mainlands:
  prey: {team: [agent], objectives: {tag_score: max, closest_landmark_distance: min}}
  predators: {team: [adversary], objectives: {tag_score: max, closest_landmark_distance: min}}
