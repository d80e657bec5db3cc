# simple_tag at full length: both sides co-evolve for about 40 million steps.
algorithm: moaim
epochs: 40
ckpt_interval_epochs: 5
island_iterations: 2
mainland_iterations: 3

env:
  name: simple_tag
  params: {num_good: 2, num_adversaries: 3, num_obstacles: 2, continuous_actions: true}

policy: {log_std_init: 0}
learner: {lr: 2e-3, gamma: 0.9, gae_lambda: 0.8, num_envs: 32, rollout_steps: 25, minibatches: 2}
emitters: {name: gaussian, params: {batch_size: 4}}
candidate_updates: 15
archive_size: 24
n_teams: 48
selection: {episodes: 32}
front: {episodes: 128}

islands:
  evader: {plays: agent, reward: {tag_score: 1, closest_adversary_distance: 3, boundary_penalty: 0.3}}
  hider: {plays: agent, reward: {tag_score: 0.2, closest_landmark_distance: -1}}
  hunter: {plays: adversary, reward: {tag_score: 0.2, closest_adversary_distance: -1}}
  lurker: {plays: adversary, reward: {tag_score: 0.2, closest_landmark_distance: -1}}
  # Predators that only ever chase fleeing prey never learn to corner one.
  pouncer:
    plays: adversary
    reward: {tag_score: 0.2, closest_adversary_distance: -1}
    opponents: {agent: random}

mainlands:
  prey: {team: [agent], objectives: {tag_score: max, closest_landmark_distance: min}}
  predators: {team: [adversary], objectives: {tag_score: max, closest_landmark_distance: min}}
