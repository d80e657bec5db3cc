# IPPO on three-agent simple_spread: each agent trains on its own reward, with its own view.
extends: mappo.yml
algorithm: ippo
max_env_steps: 2e6
policy: {critic: mlp}
learner: {schedule_steps: 2e6, critic_values: null}
