# The spread-ppo workload for 32 independent learners with 8 worlds each.
extends: spread_1x256.yml
algorithm: momappo
sweep_algorithm: ippo
n_weights: 32
learner: {num_envs: 8}

mainlands:
  teams:
    objectives: {coverage: max, collisions: min}  # The two parts of the task's own reward.
