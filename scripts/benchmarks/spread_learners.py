"""Trains config/simple_spread/<algorithm>.yml, and plays its greedy team in the real mpe2.

    python scripts/benchmarks/spread_learners.py mappo happo --seeds 1001 1002 1003

Each run's figures go to docs/results/spread/<algorithm>-<seed>.json. With no algorithm, the table
of all that are there is printed, and their curves are drawn. A run with `--set` is only printed.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from mpe2 import simple_spread_v4

import algatross
from algatross.runs.folder import RunFolder

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "docs/results/spread"
EPISODES = 2000
EARLY = 2_000_000


def play_in_mpe2(run: RunFolder, epoch: int) -> list[float]:
    """Return the mean per-agent return of an epoch's team, and its standard error."""
    team = algatross.load_team(run.path, epoch=epoch)
    env = simple_spread_v4.parallel_env(**run.config_tree().to_python()["env"]["params"])
    returns = np.zeros(EPISODES)
    for episode in range(EPISODES):
        observations, _ = env.reset(seed=episode)
        team.reset()
        while env.agents:
            observations, rewards, *_ = env.step(team.act(observations))
            returns[episode] += np.mean(list(rewards.values()))
    return [round(float(x), 3) for x in (returns.mean(), returns.std() / EPISODES**0.5)]


def measure(algorithm: str, seed: int, changes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        overrides = [f"seed={seed}", f"log_dir={folder}", "ray.address=inline", *changes]
        run = RunFolder(algatross.train(ROOT / f"config/simple_spread/{algorithm}.yml", overrides))
        seconds, metrics = time.process_time() - started, run.metrics()
        result = {"steps": metrics[-1]["env_steps"], "cpu_seconds": round(seconds)}
        result["mpe2"] = play_in_mpe2(run, metrics[-1]["epoch"])
        if algorithm == "mappo":
            early = max(epoch for epoch in run.epochs() if metrics[epoch]["env_steps"] <= EARLY)
            result["early"] = play_in_mpe2(run, early)
    print(algorithm, seed, result, flush=True)
    if changes:
        return
    result["curve"] = [[line["env_steps"], round(line["team/best/reward"], 2)] for line in metrics]
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{algorithm}-{seed}.json").write_text(json.dumps(result) + "\n")


def report() -> None:
    results = defaultdict(list)
    for path in sorted(RESULTS.glob("*.json")):
        results[path.stem.rpartition("-")[0]].append(json.loads(path.read_text()))
    axes = Figure(figsize=(8, 4.5), layout="tight").add_subplot()
    print(
        "| Algorithm | Steps | Return | By seed | At 2M | CPU-minutes |\n|---|---|---|---|---|---|"
    )
    for number, (algorithm, runs) in enumerate(results.items()):
        finals = [run["mpe2"][0] for run in runs]
        early = f"{np.mean([run['early'][0] for run in runs]):.2f}" if "early" in runs[0] else ""
        seeds = ", ".join(f"{each:.2f}" for each in finals) if len(runs) > 1 else ""
        minutes = np.mean([run["cpu_seconds"] for run in runs]) / 60
        cells = [
            f"`{algorithm}`",
            f"{runs[0]['steps'] / 1e6:.2g}M",
            f"{np.mean(finals):.2f} ± {np.mean([run['mpe2'][1] for run in runs]):.2f}",
            seeds,
            early,
        ]
        print(f"| {' | '.join(cells)} | {minutes:.1f} |".replace("1e+01M", "10M").replace("-", "−"))
        steps, returns = np.mean([run["curve"] for run in runs], 0)[1:].T
        axes.plot(steps, returns, "-" if number < 10 else "--", label=algorithm)
    axes.set(xscale="log", xlabel="world steps", ylabel="per-agent return of the greedy team")
    axes.grid(alpha=0.3)
    axes.legend(ncols=2, fontsize=8)
    axes.figure.savefig(RESULTS.with_suffix(".png"), dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algorithms", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for algorithm in arguments.algorithms:
        for seed in arguments.seeds:
            measure(algorithm, seed, arguments.set)
    if not arguments.algorithms:
        report()


if __name__ == "__main__":
    main()
