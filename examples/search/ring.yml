# Each epoch's topology.csv shows which islands fed which mainland.
env: concave
epochs: 12
policy: {hidden: [16]}
seats: all
fitness_episodes: 1  # Every episode of this task is the same.
selection: {episodes: 1}
front: {episodes: 1}
warmup_iterations: 1
candidate_updates: 2
learner: {lr: 0.003, num_envs: 8, rollout_steps: 8}
topology: {name: examples.search.ring:Ring, params: {width: 2}}
uda: nsga2  # With no refinement, the teams depend on what the islands send.
islands:
  western: {plays: walker, reward: {west: 1}}
  eastern: {plays: walker, reward: {east: 1}}
  either: {plays: walker, reward: {west: 1, east: 1}}
mainlands:
  first: &walkers {objectives: {west: max, east: max}, reference_point: {west: 0, east: 0}}
  second: *walkers
