# VDN with its defaults, on a small task of level-based foraging.
# It needs `pip install lbforaging`. docs/benchmarks.md has the results.
algorithm: vdn
max_env_steps: 200_000
env: gymnasium/Foraging-6x6-2p-2f-v3
