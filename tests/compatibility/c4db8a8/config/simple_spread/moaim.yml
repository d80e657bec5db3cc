# simple_spread at full length: how well the landmarks are covered, against the effort spent.
algorithm: moaim
epochs: 40
ckpt_interval_epochs: 5
env: {name: simple_spread, params: {N: 3}}

learner: {gamma: 0.95, num_envs: 32, rollout_steps: 25, minibatches: 2}
seats: all
candidate_updates: 20
emitters: [{name: gaussian, params: {batch_size: 3}}]
selection: {episodes: 32}
front: {episodes: 128}

islands:
  eager: {plays: agent, reward: {coverage: 1, collisions: -0.5}}
  thrifty: {plays: agent, reward: {coverage: 1, collisions: -0.5, effort: -0.4}}
  idle: {plays: agent, reward: {coverage: 1, effort: -1.2}}

mainlands:
  teams:
    team: [agent]
    objectives: {coverage: max, effort: min}
    reference_point: {coverage: -60, effort: 26}  # So that hypervolumes compare across runs.
