# IPPO on pistonball, from the pictures that five pistons see.
# It needs `pip install "pettingzoo[butterfly]" supersuit`. docs/benchmarks.md has the results.
algorithm: ippo
max_env_steps: 12_000
epoch_steps: 6_144

env:
  name: pettingzoo/butterfly.pistonball_v6
  params: {n_pistons: 5, continuous: false, max_cycles: 60}
  wrappers:
    - {name: color_reduction_v0, params: {mode: B}}
    - {name: resize_v1, params: {x_size: 16, y_size: 60}}
team_reward: mean

policy: {hidden: [64], activation: relu}
learner: {num_envs: 8, lr: 7e-4, gamma: 0.95, sgd_epochs: 6, schedule_steps: 36_000, final_lr_share: 0.2}
front: {episodes: 8}
