# The cases of digests.py. Together they reach every algorithm, and each path within MO-AIM.
small: &small
  ray: {address: inline}
  device: cpu
  loggers: []
  plot_interval_epochs: 0
  epochs: 3
  policy: {hidden: [16]}
  learner: {lr: 0.01, num_envs: 4, rollout_steps: 10, updates_per_epoch: 3, minibatches: 2}
  front: {episodes: 8}
spread: &spread
  <<: *small
  env: {name: simple_spread, params: {N: 2, max_cycles: 10}}
continuous: &continuous
  <<: *small
  env: {name: simple_spread, params: {N: 2, max_cycles: 10, continuous_actions: true}}
replay: &replay
  learner: {num_envs: 4, rollout_steps: 10, updates_per_epoch: 3, warmup_steps: 60, batch_size: 16,
            buffer_size: 200}
tag: &tag
  <<: *small
  env: {name: simple_tag, params: {num_good: 2, max_cycles: 10, continuous_actions: true}}
search: &search
  n_teams: 8
  selection: {episodes: 4}
  mainlands: {teams: {objectives: {coverage: max, effort: min}}}
sides: &sides
  prey: {team: agent, objectives: {tag_score: max, closest_landmark_distance: min}}
  predators: {team: adversary, objectives: {tag_score: max, effort: min}}

runs:
  moaim_spread: {<<: [*search, *spread], epochs: 5}
  moaim_tag:
    <<: [*search, *tag]
    mainland_iterations: 2
    island_iterations: 2
    candidate_updates: 2
    team_reward: own
    islands:
      evader: {plays: agent, reward: {tag_score: 1, boundary_penalty: 0.1}, seats: all}
      hider: {plays: agent, reward: {closest_landmark_distance: -1}}
      hunter: {plays: adversary, reward: {tag_score: 1}, opponents: {agent: {island: hider}}}
    mainlands: *sides
    eval_opponents: {agent: scripted}
  moaim_harvest:
    <<: [*search, *small]
    epochs: 8
    env: harvest
    learner: {lr: 0.01, num_envs: 16}
    front: {episodes: 32}
    mainlands: {teams: {objectives: {ore: max, timber: max}}}
  moaim_concave:
    <<: [*search, *small]
    epochs: 6
    env: concave
    mainlands: {teams: {objectives: {west: max, east: max}}}
  moaim_components:
    <<: [*search, *continuous]
    epochs: 6
    candidate_updates: 1
    topology: {credit: conspecific, softmax_reset_interval: 4}
    islands:
      central: {plays: agent, algorithm: mappo, archive: cvt, emitters: [sep_cma_es, iso_line]}
      trusting:
        plays: agent
        algorithm: hatrpo
        archive: grid
        emitters: [lm_ma_es, openai_es]
        descriptor: {name: utilities, params: {utilities: [coverage, effort]}}
  moaim_recurrent:
    <<: [*search, *spread]
    policy: {hidden: [8], actor: gru}
    learner: {num_envs: 4, rollout_steps: 10, schedule_steps: 20000, kl_coef: 0.1, kl_target: 0.01}
    candidate_updates: 2
    refinement: {teams: 3, updates: 2}
    mainlands:
      teams: {objectives: {coverage: {goal: max, time: last}, effort: {goal: min, agents: sum}}}
  moaim_upstream: {<<: [*search, *spread], extends: "preset:upstream", candidate_updates: 2}
  moaim_pettingzoo:
    <<: [*search, *small]
    epochs: 2
    env: examples.environments.foraging:Foraging
    candidate_updates: 1
    refinement: {updates: 2}
    mainlands: {teams: {objectives: {reward_0: max, reward_1: max}}}
  nsga2_spread: {<<: [*search, *spread], algorithm: nsga2, policy: {hidden: [], share: none}}
  nsga2_tag: {<<: [*search, *tag], algorithm: nsga2, mainlands: *sides}
  momappo_spread: {<<: [*search, *spread], algorithm: momappo}
  momappo_tag: {<<: [*search, *tag], algorithm: momappo, mainlands: *sides, sweep_algorithm: ippo}
  momappo_ols:
    <<: [*search, *continuous]
    algorithm: momappo
    epochs: 6
    weights: ols
    sweep_algorithm: happo
    learner: {lr: 0.01, num_envs: 4, rollout_steps: 10, schedule_steps: 50000}
  ippo: {<<: *tag, algorithm: ippo}
  mappo: {<<: *spread, algorithm: mappo, learner: {num_envs: 4, schedule_steps: 10000}}
  happo: {<<: *continuous, algorithm: happo}
  hatrpo: {<<: *continuous, algorithm: hatrpo}
  haa2c: {<<: *spread, algorithm: haa2c}
  hasac: {<<: [*replay, *continuous], algorithm: hasac}
  hatd3: {<<: [*replay, *continuous], algorithm: hatd3}
  haddpg: {<<: [*replay, *continuous], algorithm: haddpg}
  had3qn: {<<: [*replay, *spread], algorithm: had3qn}
  maddpg: {<<: [*replay, *continuous], algorithm: maddpg}
  matd3: {<<: [*replay, *continuous], algorithm: matd3}
  cleanrl_ppo: {<<: *spread, algorithm: cleanrl_ppo}
  rllib_ppo: {<<: *spread, algorithm: rllib_ppo, epochs: 2}
  reinforce: {<<: *spread, algorithm: "examples.algorithms.reinforce:Reinforce"}
  turns: {<<: *small, algorithm: ippo, env: "examples.environments.nim:Nim"}
  self_play:
    <<: *tag
    algorithm: mappo
    opponents: {adversary_2: scripted, agent_1: {earlier: agent_0}}
    learners: {agent_0: {algorithm: ippo, policy: {actor: gru}}}
  saved_opponents:
    <<: [*search, *tag]
    opponents: {agent: {run: moaim_tag, mainland: prey}}
    eval_opponents: {agent: {run: ippo}}
    mainlands: {predators: {team: adversary, objectives: {tag_score: max, effort: min}}}
  warm_moaim: {<<: [*search, *spread], warm_start: moaim_spread}
  warm_nsga2: {<<: [*search, *spread], algorithm: nsga2, warm_start: moaim_spread}
  warm_momappo: {<<: [*search, *spread], algorithm: momappo, warm_start: moaim_spread}
  warm_ippo: {<<: *spread, algorithm: ippo, warm_start: momappo_spread}

evaluations:
  evaluate_moaim_tag: moaim_tag --episodes 130 --opponent adversary_0=scripted
  evaluate_cross_play: nsga2_tag --episodes 4 --mainland prey --cross-play ippo

study:
  ray: {address: inline}
  env_steps: 6000
  seeds: [1, 2]
  episodes: 8
  tasks:
    spread:
      config:
        <<: *search
        device: cpu
        env: {name: simple_spread, params: {N: 2, max_cycles: 5}}
        policy: {hidden: [8]}
        front: {episodes: 4}
        learner: {num_envs: 4, rollout_steps: 10}
  algorithms: [moaim, momappo, nsga2, ippo]
