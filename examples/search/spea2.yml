algorithm: nsga2
env: concave
epochs: 12
policy: {hidden: [16]}
selection: {name: examples.search.spea2:SPEA2, episodes: 1}
front: {episodes: 1}  # Every episode of this task is the same.
mainlands:
  walkers: {objectives: {west: max, east: max}, reference_point: {west: 0, east: 0}}
