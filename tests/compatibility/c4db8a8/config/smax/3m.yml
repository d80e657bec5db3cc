# Three marines against SMAX's three scripted ones: hurt the enemy, and stay unhurt.
# Needs the smax extra.
algorithm: moaim
epochs: 12
warmup_iterations: 1
mainland_iterations: 2

env: {name: smax/3m, params: {keep_dead: true, max_steps: 50}}

learner: {num_envs: 16, rollout_steps: 32, minibatches: 2}
emitters: {name: gaussian, params: {batch_size: 2}}
seats: all
island_iterations: 2
refinement: {updates: 20}
front: {episodes: 32}

islands:
  bold: {plays: ally, reward: {reward: 1}}
  careful: {plays: ally, reward: {reward: 1, damage_taken: -0.5}}

mainlands:
  squad: {objectives: {battle_won: max, damage_dealt: max, damage_taken: min}}
