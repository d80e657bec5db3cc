# MO-AIM against a sweep of weights with blends, and against plain NSGA-II, on the native tasks.
# docs/search-quality.md has the results and the tuning, and docs/studies.md every key.
#
#   algatross study config/studies/suite.yml
env_steps: 2e6
seeds: [1000, 1001, 1002, 1003, 1004]
episodes: 256
config: {ckpt_interval_epochs: 1000}

# MO-AIM and momappo share a task's `policy` and `learner`. MO-AIM has no settings of its own.
tasks:
  spread:
    config:
      env: simple_spread
      mainlands:
        teams:
          objectives: {coverage: max, effort: min}
          reference_point: {coverage: -60, effort: 26}
      policy: {activation: relu, share: none}
      learner: &learner {num_envs: 32, lr: 3e-3, sgd_epochs: 2, gamma: 0.9, gae_lambda: 0.5}
      team_reward: own
    algorithms:
      momappo: {n_weights: 2}
      nsga2: {n_teams: 64, selection: {episodes: 8}, policy: {share: type}}

  tag:
    config:
      env: {name: simple_tag, params: {num_good: 2}}
      opponents: {agent: scripted}
      eval_opponents: {agent: scripted}
      mainlands:
        predators:
          team: adversary
          objectives: {tag_score: max, effort: min}
          reference_point: {tag_score: 0, effort: 26}
      policy: {activation: relu}
      learner: {<<: *learner, gamma: 0.93, gae_lambda: 0.8, entropy_coef: 0.02}
      team_reward: own
    algorithms:
      momappo: {weights: [[1, 0], [0, 1], [2, 1]], n_weights: null}
      nsga2: {n_teams: 16, selection: {episodes: 48}}

  inspection:
    config:
      env: {name: inspection, params: {time_limit: 4000, time_step: 100, max_thrust: 0.05}}
      mainlands:
        deputies:
          objectives: {observed_points: max, delta_v: min}
          reference_point: {observed_points: 35, delta_v: 3}
      policy: {activation: relu, log_std_init: -2}
      learner: {<<: *learner, gamma: 0.99, gae_lambda: 0.9}
      team_reward: own

  harvest:
    config:
      env: harvest
      mainlands:
        teams:
          objectives: {ore: max, timber: max}
          reference_point: {ore: 0, timber: 0}
      policy: {activation: relu}
      learner: {<<: *learner, gamma: 0.93, gae_lambda: 0.8, entropy_coef: 0.06}
      team_reward: mean
    algorithms:
      momappo: {scalariser: tchebycheff, learner: {entropy_coef: 0.1}}
      nsga2: {selection: {episodes: 8}, variation: {sigma: 0.1}}

  concave:
    config:
      env: concave
      mainlands: {teams: {objectives: {west: max, east: max}}}
    env_steps: 300_000
    reference_point: {west: 0, east: 0}
    true_hypervolume: 0.16666667
    algorithms:
      momappo: {scalariser: tchebycheff}
      nsga2: {n_teams: 100, selection: {episodes: 2}, front: {episodes: 2}, variation: {sigma: 0.2}}

algorithms:
  moaim:
  momappo:
    config: {sweep_algorithm: ippo, n_weights: 3}
  nsga2:
    config: {policy: {hidden: []}}
