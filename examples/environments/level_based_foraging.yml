algorithm: ippo
max_env_steps: 200_000
env: {name: "examples.environments.level_based_foraging:LevelBasedForaging"}
reward: {reward: 1, info.approach: 0.02, info.tried: 0.1}
learner: {lr: 3e-3}
