# MO-AIM as Dixit and Tumer published it (GECCO 2023). Use it with `extends: preset:paper`.
#
# The paper runs 1,000 iterations of every unit between migrations. Here `max_env_steps` sizes the
# epochs. For the paper's, set `island_iterations` and `mainland_iterations` to 1000.
# It gives no networks, settings of PPO or sizes of populations, so those are our choice.
island_share: 0.5

# An island trains a noisy copy of a random member, and describes it by its distances in each step.
seats: one
emitters: [{name: gaussian, params: {batch_size: 1}}]
parent_tournament: 1
descriptor: step_pca

# A mainland takes no gradient. It keeps five elites, and crosses the other teams with them.
uda: nsga2
n_teams: 20
selection: {name: nsga2, elite_fraction: 0.25, tournament: 2}
variation: {swap: 0, crossover: 1, mutation: 1, make_up: 0}

# All other teams are replaced, by policies that the islands allot and that are grouped at random.
migration: {fraction: 1, tournament: 1, alike: 0, join: 0}
topology: {name: allocation, lr: 1e-5, entropy: 0.01, credit: return}

# Sides meet each other's present elites, and keep no hall of fame.
coevolution: {method: latest}
