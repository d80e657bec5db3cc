"""Measures how much time the PettingZoo adapter adds to stepping mpe2.

Both sides play the same episodes with the same actions in one process, resets included. The raw
side is a bare loop over `parallel_env` copies that is handed ready-made action dicts and throws
the results away. The adapter starts from an action tensor and ends with checked tensors of
observations, state and rewards. The two take turns step by step and are timed in CPU seconds, so
other load on the machine falls on both alike.

The `mpe2` driver is what `pettingzoo/mpe2.<task>` gets. The `general` one is what a user's own
environment gets; it calls `state()` in every step, so there the raw side does too. Exits with
status 1 if an overhead is above the limit.
"""

import argparse
import importlib
import itertools
import statistics
import sys
import time
from collections.abc import Iterator

import numpy as np
import torch

import algatross
from algatross.config.environment import EnvConfig
from algatross.environments.catalogue import open_environment

TASKS = ("simple_spread_v4", "simple_tag_v4")
LIMIT = 0.3


def measure(
    task: str, general: bool, continuous: bool, worlds: int, rounds: int
) -> list[list[float]]:
    """Return each round's raw and adapted CPU seconds per world step. A round is one episode."""
    factory = importlib.import_module(f"mpe2.{task}").parallel_env
    algatross.register("env", "unrecognised", factory)
    name = "unrecognised" if general else f"pettingzoo/mpe2.{task}"
    params = {"continuous_actions": continuous}
    source = open_environment(EnvConfig(name=name, params=params, workers=1))
    spec, adapter = source.spec, source.make(worlds, torch.device("cpu"), False)
    copies = [factory(**params) for _ in range(worlds)]

    generator = np.random.default_rng(0)
    flat = np.zeros((spec.max_steps, spec.action_size, len(spec.agents), worlds), np.float32)
    dicts = [[{} for _ in copies] for _ in flat]
    for t, a, b in np.ndindex(spec.max_steps, len(spec.agents), worlds):
        codec = spec.action_codecs[a]
        flat[t, : codec.size, a, b] = codec.sample(generator)
        dicts[t][b][spec.agents[a]] = codec.decode(flat[t, :, a, b])
    tensors, seeds = list(torch.from_numpy(flat)), torch.arange(worlds)

    def raw() -> Iterator[object]:
        yield [(env.reset(seed=seed), general and env.state()) for seed, env in enumerate(copies)]
        for step in dicts:
            pairs = zip(copies, step, strict=True)
            yield [(env.step(actions), general and env.state()) for env, actions in pairs]

    def adapted() -> Iterator[object]:
        yield adapter.reset(seeds)
        for actions in tensors:
            yield adapter.step(actions).utilities["reward"]

    times = np.zeros((rounds + 1, 2))
    for row in times:
        sides = raw(), adapted()
        for _, side in np.ndindex(spec.max_steps + 1, 2):
            start = time.process_time()
            next(sides[side])
            row[side] += (time.process_time() - start) / (spec.max_steps * worlds)
    adapter.close()
    return times[1:].tolist()  # The first round makes the adapter's copies.


def main() -> int:
    """Print the table, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS, help="modules of mpe2")
    parser.add_argument("--worlds", nargs="+", type=int, default=[16])
    parser.add_argument("--episodes", type=int, default=160, help="for each row and side")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print("| Task | Driver | Actions | Worlds | Raw µs | Adapted µs | Overhead (quartiles) |")
    print("|---|---|---|---|---|---|---|")
    worst = 0.0
    for task, general, continuous, worlds in itertools.product(
        arguments.tasks, (False, True), (False, True), arguments.worlds
    ):
        times = measure(task, general, continuous, worlds, max(3, arguments.episodes // worlds))
        raw, adapted = (1e6 * statistics.median(side) for side in zip(*times, strict=True))
        low, median, high = statistics.quantiles(
            adapted_time / raw_time - 1 for raw_time, adapted_time in times
        )
        worst = max(worst, median)
        print(
            f"| {task} | {'general' if general else 'mpe2'} | "
            f"{'continuous' if continuous else 'discrete'} | {worlds} | {raw:.0f} | "
            f"{adapted:.0f} | {median:+.0%} ({low:+.0%} to {high:+.0%}) |",
            flush=True,
        )
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
