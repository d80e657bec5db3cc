# Two deputies inspect a spacecraft: how much of it they see, against the fuel that they burn.
# In 4,000 s the sun lights every point, and long steps with weak thrusters keep episodes short.
algorithm: moaim
epochs: 8

env:
  name: inspection
  params: {num_deputies: 2, time_limit: 4000, time_step: 100, max_thrust: 0.05}

learner: {num_envs: 32, rollout_steps: 20, minibatches: 2}
policy: {log_std_init: -2}
seats: all

islands:
  thorough:
    plays: deputy
    reward: {observed_points: 0.02, success: 1, delta_v: -0.02, crash: -1, out_of_bounds: -1}
  thrifty:
    plays: deputy
    reward: {observed_points: 0.02, delta_v: -0.3, crash: -1, out_of_bounds: -1}
  miserly:
    plays: deputy
    reward: {observed_points: 0.02, delta_v: -1, crash: -1}

mainlands:
  deputies:
    objectives:
      coverage: {utility: coverage, goal: max, time: last}
      delta_v: min
