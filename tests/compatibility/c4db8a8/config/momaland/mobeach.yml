# Twelve bathers of two kinds choose among three sections of a beach. A section scores best for
# occupancy with one bather in it, and for mixture with as many of each kind.
# Needs the momaland extra.
algorithm: moaim
epochs: 10

env:
  name: momaland/mobeach
  params: {num_agents: 12, sections: 3, capacity: 1, num_timesteps: 2, reward_mode: team}

policy: {hidden: [32]}
learner: {num_envs: 16, rollout_steps: 4, lr: 1e-2, minibatches: 1}
emitters: {name: gaussian, params: {batch_size: 2}}
n_teams: 32
mainland_iterations: 8
refinement: {updates: 20}
variation: {mutation: 0.2, sigma: 0.3}

islands:
  room: {plays: agent, reward: {reward_0: 1}}
  mix: {plays: agent, reward: {reward_1: 1}}

mainlands:
  bathers:
    objectives:
      occupancy: {utility: reward_0, goal: max}
      mixture: {utility: reward_1, goal: max}
