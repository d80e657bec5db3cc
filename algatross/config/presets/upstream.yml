# The settings of ACT3's implementation of MO-AIM. Use them with `extends: preset:upstream`.
policy: {hidden: [64, 64], activation: tanh, normalise_observations: false, log_std_init: 0}
learner:
  lr: 3e-4
  gamma: 0.85
  gae_lambda: 0.85
  clip: 0.2
  entropy_coef: 0
  kl_coef: 0.2      # The penalty is adaptive there too, and its start is our choice.
  kl_target: 0.2
  num_envs: 12      # 12 worlds × 25 steps make a round of 300.
  rollout_steps: 25
island_iterations: 2    # These two are our choice.
mainland_iterations: 5
candidate_updates: 50
emitters: [{name: gaussian, params: {sigma: 0.1, batch_size: 1}}]
parent_tournament: 1
descriptor: {name: pca, params: {dimensions: 20}}
archive: {name: proximity, params: {k_neighbors: 20}}
archive_size: 100

n_teams: 50
selection: {elite_fraction: 0.2, tournament: 2}
variation: {swap: 0, crossover: 1, eta: 15, mutation: 1, sigma: 0.1}
refinement: {teams: 0, blends: 0}
migration: {tournament: 1}
topology: {lr: 3e-4, entropy: 0.01, softmax_reset_interval: 100, credit: conspecific}
