# Recurrent QMIX on three marines against SMAX's three scripted ones.
# It needs the smax extra. docs/benchmarks.md has the results.
algorithm: qmix
max_env_steps: 2_000_000
epoch_steps: 200_000

env: smax/3m
reward: {reward: 1, battle_won: 0}  # A weight of 0 adds the win rate to the scores.

policy: {actor: gru, hidden: [128, 64]}
learner:
  num_envs: 128
  rollout_steps: 16
  lr: 1.5e-3
  gamma: 0.995
  td_lambda: 0.3
  batch_size: 512
  gradient_steps: 20
  buffer_size: 400_000
  epsilon_steps: 800_000
  schedule_steps: 2_000_000
front: {episodes: 128}
