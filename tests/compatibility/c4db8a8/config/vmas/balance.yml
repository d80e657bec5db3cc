# Three agents lift a package on a beam to a goal: their reward, against the effort that they spend.
algorithm: moaim
epochs: 5
warmup_iterations: 1
island_iterations: 1
mainland_iterations: 2

env: {name: vmas/balance, max_steps: 100}

# A step of VMAS costs much the same for few worlds as for many, so batches are wide.
learner: {num_envs: 32, rollout_steps: 25, minibatches: 4}
candidate_updates: 16
seats: all
refinement: {updates: 20}
selection: {episodes: 8}
front: {episodes: 16}

islands:
  strong: {plays: agent, reward: {reward: 1}}
  sparing: {plays: agent, reward: {reward: 1, effort: -1}}

mainlands:
  carriers: {objectives: {reward: max, effort: min}}
