"""Runs the quick example as a user would, then plays its best teams in the real mpe2.

    python scripts/benchmarks/quick_example.py [--episodes N] [--run FOLDER] [--set KEY=VALUE]...

The memory figure is the peak of the sum of all processes' proportional set sizes.
"""

import argparse
import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from mpe2 import simple_tag_v4

import algatross

SCRIPT = Path(__file__).parents[1] / "launch/cleanrl/moaim/test_simple_tag.sh"


def train(log_dir: str, overrides: list[str]) -> str:
    """Run the launch script, print its time and peak memory, and return the run folder."""
    flags = [part for each in [f"log_dir={log_dir}", *overrides] for part in ("--set", each)]
    started, peak = time.perf_counter(), 0
    driver = psutil.Popen([SCRIPT, *flags], stdout=subprocess.PIPE, text=True)
    while driver.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [driver, *driver.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        with contextlib.suppress(psutil.TimeoutExpired):
            driver.wait(3)
    print(f"{time.perf_counter() - started:.1f} s, {peak / 1e9:.2f} GB")
    return driver.stdout.read().splitlines()[-1]


def count_contacts(team: algatross.Team | None, episodes: int) -> np.ndarray:
    """Count each episode's contacts. Agents that `team` does not play act uniformly at random."""
    env = simple_tag_v4.parallel_env(
        num_good=2, num_adversaries=3, num_obstacles=2, continuous_actions=True
    )
    rng, counts = np.random.default_rng(0), np.zeros(episodes)
    for episode in range(episodes):
        observations, _ = env.reset(seed=episode)
        while env.agents:
            actions = {agent: rng.random(5, np.float32) for agent in env.agents}
            observations, rewards, *_ = env.step(actions | (team.act(observations) if team else {}))
            counts[episode] += rewards["adversary_0"] / 10  # Each contact gives every predator 10.
    return counts


def main() -> None:
    """Train unless given a run, then print the contacts of random play and of each best team."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--run", help="score this run, and train nothing")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = arguments.run or train(folder, arguments.set)
        teams = {
            name: algatross.load_team(run, name, preference={"tag_score": 1})
            for name in ("predators", "prey")
        }
    for name, team in {"random": None, **teams}.items():
        counts = count_contacts(team, arguments.episodes)
        error = counts.std() / len(counts) ** 0.5
        print(f"{name}: {counts.mean():.2f} ± {error:.2f} contacts an episode")


if __name__ == "__main__":
    main()
