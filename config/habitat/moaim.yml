# MO-AIM on the Flock scenario of habitat, where the make-up of a team is learnt too.
# docs/paper.md has the results.
#
#   algatross train config/habitat/moaim.yml
env: {name: habitat, params: {scenario: flock}}
max_env_steps: 1.5e6

# Each type is paid for visiting sites. Those are the paper's dense rewards.
islands:
  rovers: {plays: rover, reward: &rover {coarse_visited: 0.3, fine_visited: 0.7}}
  excavators: {plays: excavator, reward: &excavator {coarse_visited: 0.8, fine_visited: 0.2}}
  drones: {plays: drone, reward: &drone {coarse_visited: 0.5, fine_visited: 0.5}}
shaping: {rover: *rover, excavator: *excavator, drone: *drone}

# Teams are scored only on the sites that all three types have worked on.
mainlands:
  teams:
    objectives: {coarse: max, fine: max}
    reference_point: {coarse: 0, fine: 0}
composition: {capacity: 20, min: {drone: 1}}

emitters: {name: gaussian, params: {sigma: 0.1}}
policy: {hidden: [32, 32], activation: relu, log_std_init: -0.7}
learner: {lr: 3e-3, gamma: 0.9, entropy_coef: 0, rollout_steps: 20, sgd_epochs: 2, minibatches: 2}
