"""Measures how much of a run on a Python environment is spent in Algatross's own code.

    python scripts/benchmarks/own_share.py [NAME ...]

Each run is `mappo` at its defaults, inline and in one process. Every call into the environment and
every gradient step is timed, and all else counts as our own: acting, checking and copying what the
environment returns, values and advantages, scoring and logging. Epochs 0 and 1 are left out. The
SuperSuit stacks need `pip install supersuit pymunk`.
"""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from marks import print_table

import algatross
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.environments.adapters.factories import EnvFactory

_seconds: Counter[str] = Counter()
_CALLS = ("reset", "step", "state", "observe")


def stack_vectors() -> Any:
    import supersuit
    from mpe2 import simple_spread_v4

    env = supersuit.dtype_v0(simple_spread_v4.parallel_env(), "float32")
    return supersuit.agent_indicator_v0(supersuit.frame_stack_v1(env, 4))


def stack_pictures() -> Any:
    import supersuit
    from pettingzoo.butterfly import pistonball_v6

    env = supersuit.color_reduction_v0(pistonball_v6.parallel_env(n_pistons=5, max_cycles=32), "B")
    return supersuit.frame_stack_v1(supersuit.resize_v1(env, 32, 32), 3)


CASES: dict[str, dict[str, Any]] = {
    "mpe2": {"env": "pettingzoo/mpe2.simple_spread_v4"},
    "mobeach": {"env": "momaland/mobeach", "reward": {"reward_0": 1, "reward_1": 1}},
    "supersuit-vectors": {"env": "stack_vectors"},
    "supersuit-pictures": {"env": "stack_pictures"},
}


def timed(function: Callable[..., Any], kind: str) -> Callable[..., Any]:
    """Add a function's time to `kind`, unless it is called by another that is timed."""

    def call(*arguments: Any, **named: Any) -> Any:
        if _seconds["depth"]:
            return function(*arguments, **named)
        _seconds["depth"], began = 1, time.perf_counter()
        try:
            return function(*arguments, **named)
        finally:
            _seconds[kind] += time.perf_counter() - began
            _seconds["depth"] = 0

    return call


def make_timed(factory: EnvFactory, render: bool, make: Any = EnvFactory.__call__) -> Any:
    world = make(factory, render)
    env = getattr(world, "_raw", world.env)  # mpe2 is stepped beneath its wrappers.
    for owner, name in [(world.env, "reset"), *((env, name) for name in _CALLS)]:
        if callable(method := getattr(owner, name, None)):
            object.__setattr__(owner, name, timed(method, "environment"))
    return world


class Clock(algatross.Callback):
    def on_epoch(self, run: Any, metrics: Any) -> None:
        if metrics["epoch"] == 1:
            _seconds.clear()
            self.began, self.steps = time.perf_counter(), metrics["env_steps"]
        elif metrics["epoch"]:
            _seconds["all"] = time.perf_counter() - self.began
            _seconds["steps"] = metrics["env_steps"] - self.steps


def measure(name: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        config = {"algorithm": "mappo", "epochs": 2, "learner": {"updates_per_epoch": 4}}
        config |= {"log_dir": folder, "plot_interval_epochs": 0, "callbacks": ["clock"]}
        settings = ["ray.address=inline", "env.workers=1", "device=cpu", "front.episodes=16"]
        algatross.train(config | CASES[name], settings, progress=False)
    outside = _seconds["all"] - _seconds["gradients"]
    parts = _seconds["gradients"], _seconds["environment"], outside - _seconds["environment"]
    each = [f"{1e6 * seconds / _seconds['steps']:,.0f}" for seconds in parts]
    return [name, *each, f"{parts[2] / outside:.0%}"]


def main() -> None:
    for kind, function in [("env", stack_vectors), ("env", stack_pictures), ("callback", Clock)]:
        algatross.register(kind, function.__name__.lower(), function)
    EnvFactory.__call__ = make_timed
    StackedPPO.start_training = timed(StackedPPO.start_training, "gradients")
    header = ["Environment", "Gradient steps, µs", "Environment, µs", "Ours, µs", "Our share"]
    print_table(header, map(measure, sys.argv[1:] or CASES))


if __name__ == "__main__":
    main()
