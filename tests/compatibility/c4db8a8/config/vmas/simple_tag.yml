# VMAS's tag, whose forces and rewards are not mpe2's. Each side trades its reward against effort.
algorithm: moaim
epochs: 3
warmup_iterations: 1
island_iterations: 1
mainland_iterations: 2

env:
  name: vmas/simple_tag
  params: {num_adversaries: 2, num_good_agents: 1, num_landmarks: 1}
  max_steps: 50

# A step of VMAS costs much the same for few worlds as for many, so batches are wide.
learner: {num_envs: 64, rollout_steps: 25, minibatches: 4, gamma: 0.95}
candidate_updates: 16
seats: all
refinement: {updates: 20}
front: {episodes: 32}

# Predators practise on random prey: in so short a run, those that meet only evolved prey learn
# little that works on any other. The prey face the evolving predators.
islands:
  evader: {plays: agent, reward: {reward: 1}}
  hunter: {plays: adversary, reward: {reward: 1}, opponents: {agent: random}}
  ambusher: {plays: adversary, reward: {reward: 1, effort: -0.05}, opponents: {agent: random}}

mainlands:
  prey: {team: [agent], objectives: {reward: max, effort: min}}
  predators: {team: [adversary], objectives: {reward: max, effort: min}, opponents: {agent: random}}
