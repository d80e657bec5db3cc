# One set of islands feeds three mainlands, each of which is another scenario of habitat.
#
#   algatross train config/habitat/three_tasks.yml
extends: moaim.yml
mainlands:
  constrained:
    env: {params: {scenario: constrained}}
    objectives: {coarse: max, fine: max}
    reference_point: {coarse: 0, fine: 0}
  dispersed:
    env: {params: {scenario: dispersed}}
    objectives: {coarse: max, fine: max}
    reference_point: {coarse: 0, fine: 0}
