# No gradient is taken anywhere: CMA-ES breeds the agents, and NSGA-II the teams.
env: concave
epochs: 12
policy: {hidden: [16]}
seats: all
fitness_episodes: 1  # Every episode of this task is the same.
selection: {episodes: 1}
front: {episodes: 1}
uda: {name: examples.search.cma_es:CMAES, params: {sigma: 0.1}}
islands:
  western: {plays: walker, reward: {west: 1}}
  eastern: {plays: walker, reward: {east: 1}}
mainlands:
  walkers:
    uda: nsga2
    objectives: {west: max, east: max}
    reference_point: {west: 0, east: 0}
