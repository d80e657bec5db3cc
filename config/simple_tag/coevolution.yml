# Prey and predators co-evolve, with every setting of the search at its default.
# docs/coevolution.md has the results.
max_env_steps: 3_000_000

env:
  name: simple_tag
  params: {num_good: 2, num_adversaries: 3, num_obstacles: 2, continuous_actions: true}

mainlands:
  prey: {team: [agent], objectives: {tag_score: max, closest_landmark_distance: min}}
  predators: {team: [adversary], objectives: {tag_score: max, closest_landmark_distance: min}}
