"""How much time the PettingZoo adapter adds to stepping mpe2.

Both sides play the same episodes with the same actions in one process, resets included. The raw
side is a bare loop over `parallel_env` copies that is handed ready-made action dicts and throws
the results away. Ours starts from an action tensor and ends with checked tensors of observations,
state and rewards. The two take turns episode by episode and are timed in CPU seconds, so other
load on the machine falls on both alike. Exits with status 1 if the overhead is above the limit.
"""

import argparse
import importlib
import statistics
import sys
import time

import numpy as np
import torch

from algatross.config.environment import EnvConfig
from algatross.environments.catalogue import open_environment

TASKS = ("simple_spread_v4", "simple_tag_v4")
LIMIT = 0.3


def measure(task: str, continuous: bool, worlds: int, rounds: int) -> list[tuple[float, float]]:
    """For each round, the raw and the adapted CPU seconds per world step."""
    params = {"continuous_actions": continuous}
    source = open_environment(EnvConfig(name=f"pettingzoo/mpe2.{task}", params=params, workers=1))
    spec, ours = source.spec, source.make(worlds, torch.device("cpu"), False)
    copies = [importlib.import_module(f"mpe2.{task}").parallel_env(**params) for _ in range(worlds)]

    generator = np.random.default_rng(0)
    flat = np.zeros((spec.max_steps, spec.action_size, len(spec.agents), worlds), np.float32)
    dicts = [[{} for _ in copies] for _ in flat]
    for t, a, b in np.ndindex(spec.max_steps, len(spec.agents), worlds):
        codec = spec.action_codecs[a]
        flat[t, : codec.size, a, b] = codec.sample(generator)
        dicts[t][b][spec.agents[a]] = codec.decode(flat[t, :, a, b])
    tensors, seeds = list(torch.from_numpy(flat)), torch.arange(worlds)

    def raw() -> float:
        start = time.process_time()
        for seed, env in enumerate(copies):
            env.reset(seed=seed)
        for step in dicts:
            for env, actions in zip(copies, step, strict=True):
                env.step(actions)
        return (time.process_time() - start) / (spec.max_steps * worlds)

    def adapted() -> float:
        start = time.process_time()
        ours.reset(seeds)
        for actions in tensors:
            ours.step(actions).utilities["reward"]
        return (time.process_time() - start) / (spec.max_steps * worlds)

    times = [(raw(), adapted()) for _ in range(rounds + 1)]
    ours.close()
    return times[1:]  # The first round makes the adapter's copies.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS, help="modules of mpe2")
    parser.add_argument("--worlds", nargs="+", type=int, default=[1, 16])
    parser.add_argument("--episodes", type=int, default=160, help="for each row and side")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print("| Task | Actions | Worlds | Raw, µs per world step | Adapted | Overhead (quartiles) |")
    print("|---|---|---|---|---|---|")
    worst = 0.0
    for task in arguments.tasks:
        for continuous in (False, True):
            for worlds in arguments.worlds:
                times = measure(task, continuous, worlds, max(3, arguments.episodes // worlds))
                raw, adapted = (1e6 * statistics.median(side) for side in zip(*times, strict=True))
                low, median, high = statistics.quantiles(ours / own - 1 for own, ours in times)
                worst = max(worst, median)
                print(
                    f"| {task} | {'continuous' if continuous else 'discrete'} | {worlds} | "
                    f"{raw:.0f} | {adapted:.0f} | {median:.0%} ({low:.0%} to {high:.0%}) |",
                    flush=True,
                )
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
