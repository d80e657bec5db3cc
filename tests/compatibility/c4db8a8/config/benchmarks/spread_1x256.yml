# The spread-ppo workload for one learner with 256 worlds. docs/speed.md gives the method.
algorithm: ippo
device: cpu
ray: {address: inline}
ckpt_interval_epochs: 1000  # The peers write no checkpoints.
env: {name: simple_spread, params: {N: 3}}
front: {episodes: 16}

policy: {hidden: [64, 64], activation: tanh}
learner: {num_envs: 256, rollout_steps: 25, updates_per_epoch: 20, sgd_epochs: 4, minibatches: 4}
