name: study
ray:
  address: inline
env_steps: 100
seeds:
- 1
episodes: 2
curve_points: 2
tasks:
  spread:
    config:
      env:
        name: simple_spread
        params:
          N: 2
          max_cycles: 4
          continuous_actions: true
      device: cpu
      policy:
        hidden: []
      front:
        episodes: 2
      mainlands:
        pair:
          objectives:
            coverage: max
            effort: min
      selection:
        episodes: 2
      n_teams: 4
      mainland_iterations: 1
algorithms:
- nsga2
