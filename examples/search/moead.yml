# As `algorithm` it runs alone. Under `uda` it would take migrants from MO-AIM's islands.
algorithm: {name: examples.search.moead:MOEAD, params: {neighbours: 4}}
env: concave
epochs: 12
policy: {hidden: [16]}
n_teams: 16
mainland_iterations: 5
variation: {mutation: 1, sigma: 0.05}
selection: {episodes: 1}
front: {episodes: 1}  # Every episode of this task is the same.
mainlands:
  walkers: {objectives: {west: max, east: max}, reference_point: {west: 0, east: 0}}
