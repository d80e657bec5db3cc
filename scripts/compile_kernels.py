"""Fills the cache of CPU kernels, so that the first run does not wait for the compiler."""

from algatross import PolicyManager

for task in ("simple_spread", "simple_tag"):
    manager = PolicyManager.from_config({"algorithm": "ippo", "env": task, "device": "cpu"})
    manager.learn(manager.collect())
