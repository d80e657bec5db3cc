# Compares a learnt make-up with an even split, on the scenarios that habitat.yml leaves out.
# docs/paper.md has the results. None of these scenarios was used for tuning.
#
#   algatross study config/studies/habitat_make_up.yml
env_steps: 6e5
seeds: [1000, 1001, 1002, 1003, 1004]
config: {ckpt_interval_epochs: 1000}

tasks:
  volatile: {config: {extends: ../habitat/moaim.yml, env: {params: {scenario: volatile}}}}
  constrained: {config: {extends: ../habitat/moaim.yml, env: {params: {scenario: constrained}}}}
  dispersed: {config: {extends: ../habitat/moaim.yml, env: {params: {scenario: dispersed}}}}
  variegated: {config: {extends: ../habitat/moaim.yml, env: {params: {scenario: variegated}}}}

algorithms: [moaim]

settings:
  even: {config: {composition: {min: {rover: 7, excavator: 7, drone: 6}}}}
