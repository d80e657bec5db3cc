"""RLlib's own PPO, as a baseline."""
