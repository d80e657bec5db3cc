"""Measures how much time the VMAS adapter adds to stepping VMAS.

The raw side is `vmas.make_env(...).step`, handed ready-made action lists, with its results thrown
away. The adapter starts from one action tensor, ends with stacked observations and rewards, and is
asked after every step to reset no world, as in training. The two take turns step by step with the
same random actions and are timed in CPU seconds, so other load falls on both alike.

With --resets, worlds whose episode has ended are reset too: on the raw side by `reset_at`, or by
`reset` when all have. Exits with status 1 if the overhead is above the limit.
"""

import argparse
import statistics
import sys
import time

import torch

from algatross.config.environment import EnvConfig
from algatross.environments.adapters.vmas_scenario import vmas
from algatross.environments.catalogue import open_environment

SCENARIOS = ("simple", "simple_spread", "simple_tag", "balance", "navigation", "transport")
LIMIT = 0.15


def measure(
    scenario: str, continuous: bool, worlds: int, rounds: int, resets: bool
) -> list[tuple[float, float]]:
    """Return each round's raw and adapted CPU seconds per step. A round lasts `max_steps`."""
    params = {"continuous_actions": continuous}
    source = open_environment(EnvConfig(name=f"vmas/{scenario}", params=params))
    spec, adapter = source.spec, source.make(worlds, torch.device("cpu"), False)
    raw = vmas.make_env(scenario, worlds, max_steps=spec.max_steps, seed=0, **params)
    seeds, nobody = torch.arange(worlds), torch.zeros(worlds, dtype=torch.bool)

    def step_raw(actions: list[torch.Tensor]) -> None:
        done = raw.step(actions)[2]
        if resets and done.all():
            raw.reset()
        elif resets:
            for world in done.nonzero()[:, 0].tolist():
                raw.reset_at(world, return_observations=False)
            if done.any():
                raw.get_from_scenario(True, False, False, False)

    def step_adapted(actions: torch.Tensor) -> None:
        result = adapter.step(actions)
        result.utilities["reward"]
        adapter.reset(seeds, result.done if resets else nobody)

    times = []
    for index in range(rounds + 1):
        if index == 0 or not resets:
            raw.reset()
            adapter.reset(seeds)
        spent = [0.0, 0.0]
        for step in range(spec.max_steps):
            seeds += worlds
            listed = [action.view(worlds, -1) for action in raw.get_random_actions()]
            stacked = torch.zeros(spec.action_size, len(listed), worlds)
            for agent, action in enumerate(listed):
                stacked[: action.shape[1], agent] = action.T
            sides = [(0, step_raw, listed), (1, step_adapted, stacked)]
            for side, function, actions in sides[:: 1 if step % 2 else -1]:
                start = time.process_time()
                function(actions)
                spent[side] += time.process_time() - start
        times.append((spent[0] / spec.max_steps, spent[1] / spec.max_steps))
    return times[1:]  # The first round warms up.


def main() -> int:
    """Print the table, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    parser.add_argument("--worlds", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--resets", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print("| Scenario | Actions | Raw, ms per step | Adapted | Overhead (least to most) |")
    print("|---|---|---|---|---|")
    worst = 0.0
    for scenario in arguments.scenarios:
        for continuous in (True, False):
            times = measure(
                scenario, continuous, arguments.worlds, arguments.rounds, arguments.resets
            )
            raw, adapted = (1e3 * statistics.median(side) for side in zip(*times, strict=True))
            ratios = [adapted_time / raw_time - 1 for raw_time, adapted_time in times]
            median = statistics.median(ratios)
            worst = max(worst, median)
            print(
                f"| {scenario} | {'continuous' if continuous else 'discrete'} | {raw:.2f} | "
                f"{adapted:.2f} | {median:.0%} ({min(ratios):.0%} to {max(ratios):.0%}) |",
                flush=True,
            )
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
