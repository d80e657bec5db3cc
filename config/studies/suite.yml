# MO-AIM against a sweep of weights and plain NSGA-II, on four tasks and a concave one.
# No algorithm has been tuned for it. docs/studies.md has every key.
#
#   algatross study config/studies/suite.yml
env_steps: 2e6
seeds: [1000, 1001, 1002, 1003, 1004]
config: {ckpt_interval_epochs: 1000}

tasks:
  spread:
    config:
      env: simple_spread
      mainlands: {teams: {objectives: {coverage: max, effort: min}}}
    reference_point: {coverage: -60, effort: 26}
  tag:
    config:
      env: simple_tag
      opponents: {agent: scripted}
      eval_opponents: {agent: scripted}
      mainlands: {predators: {team: adversary, objectives: {tag_score: max, effort: min}}}
    reference_point: {tag_score: 0, effort: 26}
  inspection:
    config:
      env: {name: inspection, params: {time_limit: 4000, time_step: 100, max_thrust: 0.05}}
      mainlands: {deputies: {objectives: {observed_points: max, delta_v: min}}}
    reference_point: {observed_points: 20, delta_v: 7}
  harvest:
    config:
      env: harvest
      mainlands: {teams: {objectives: {ore: max, timber: max}}}
    reference_point: {ore: 0, timber: 0}
  concave:
    config:
      env: concave
      mainlands: {teams: {objectives: {west: max, east: max}}}
    env_steps: 300_000
    reference_point: {west: 0, east: 0}
    true_hypervolume: 0.16666667

algorithms: [moaim, momappo, nsga2]
