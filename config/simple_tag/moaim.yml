# simple_tag at full length: about 30 million steps.
extends: test_algatross.yml
epochs: 60
ckpt_interval_epochs: 5
island_iterations: 2
mainland_iterations: 5
n_teams: 48
archive_size: 24
seats: one
candidate_updates: 12
emitters: [{name: gaussian, params: {batch_size: 6}}]
learner: {num_envs: 32}
selection: {episodes: 32}
front: {episodes: 128}

islands:
  lurker: {plays: adversary, reward: {tag_score: 0.5, closest_landmark_distance: -1}}
