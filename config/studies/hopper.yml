# MO-Gymnasium's hopper with two objectives, under the discount and reference point of published
# results. docs/search-quality.md has the results. It needs the mo-gymnasium extra, and MuJoCo.
#
#   algatross study config/studies/hopper.yml
env_steps: 1_500_000
seeds: [1000, 1001, 1002]
episodes: 4
config: {ckpt_interval_epochs: 1000}

tasks:
  hopper:
    config:
      env: {name: mo_gymnasium/mo-hopper-2obj-v5, workers: 1}
      mainlands:
        teams:
          objectives:
            reward_0: {goal: max, discount: 0.99}
            reward_1: {goal: max, discount: 0.99}
          reference_point: {reward_0: -100, reward_1: -100}
      learner:
        num_envs: 8
        rollout_steps: 128
        lr: 5e-4
        gamma: 0.99
        gae_lambda: 0.95
        sgd_epochs: 10
        minibatches: 8
        entropy_coef: 0

algorithms: [moaim]
