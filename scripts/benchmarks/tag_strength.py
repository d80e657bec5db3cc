"""Measures how strong co-evolved teams of tag are. docs/coevolution.md has the results.

    python scripts/benchmarks/tag_strength.py config/simple_tag/coevolution.yml
    python scripts/benchmarks/tag_strength.py CONFIG --methods psro pfsp --seeds 1 2 --set KEY=VALUE

A side's team is the one of `front.csv` that is best on its first objective. It meets the task's
scripted opponents, the teams of the other seeds under every method, and the pool of its own run's
epochs. A run that is already in `--log-dir` is used again.
"""

import argparse
import statistics
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np

import algatross
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import find_seats, resolve_objectives
from algatross.inference.loaded_run import LoadedRun
from algatross.policies.front import Front
from algatross.policies.mixture import Opponent
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front

RIVALS = {"predators": "prey", "prey": "predators"}


def gather_best(places: list[tuple[RunFolder, int | None]], side: str) -> Front:
    """Return a side's best team at each of some epochs of some runs, as one front."""
    fronts = [read_front(run.checkpoint(epoch), side).only([0]) for run, epoch in places]
    return replace(fronts[0], teams=reduce(add, (each.teams for each in fronts)))


def mix_evenly(front: Front) -> Opponent:
    return replace(front, chances=np.ones(len(front.teams))).to_opponent("pool")


def play(loaded: LoadedRun, side: str, teams: Front, other: Opponent, episodes: int) -> np.ndarray:
    """Return the (teams, episodes) scores on the first objective."""
    envs = loaded.open_worlds(side)
    seats = find_seats(envs.spec, teams, ())
    others = {a: other for a in range(len(envs.spec.agents)) if a not in seats}
    objectives = resolve_objectives(envs.spec, teams.objectives, seats, ())[:1]
    task = EvalTask(RolloutSpec(seats, others, episodes, 10**6), objectives, teams.policy_pool)
    return task.run(envs).episodes[..., 0]


def measure(
    run: RunFolder, strangers: list[RunFolder], side: str, episodes: int
) -> dict[str, float]:
    loaded, epochs = LoadedRun.from_folder(run, None, True), [(run, x) for x in run.epochs()]
    last, results = gather_best(epochs[-1:], side), {}
    if loaded.open_worlds(side).spec.scripted:
        results["scripted"] = play(loaded, side, last, "scripted", episodes).mean()
    if strangers:
        others = mix_evenly(gather_best([(each, None) for each in strangers], RIVALS[side]))
        results["other seeds"] = play(loaded, side, last, others, episodes).mean()
    pool = mix_evenly(gather_best(epochs, RIVALS[side]))
    scores = play(loaded, side, gather_best(epochs, side), pool, episodes)
    # The interval is that of the last epoch's own mean.
    best, half_width = scores[:-1].mean(1).max(), 1.96 * scores[-1].std(ddof=1) / episodes**0.5
    results |= {"pool, last epoch": scores[-1].mean(), "pool, best earlier epoch": best}
    results["last is no worse"] = float(scores[-1].mean() + half_width >= best)
    loaded.close()
    return results | {"million steps": run.checkpoint().env_steps / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("config", type=Path)
    parser.add_argument("--methods", nargs="+", default=["psro", "latest"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(1000, 1005))
    parser.add_argument("--episodes", type=int, default=1024)
    parser.add_argument("--log-dir", type=Path, default=Path("experiments/tag_strength"))
    parser.add_argument("--set", action="append", default=[], help="override a setting")
    arguments = parser.parse_args()
    folder, runs = arguments.log_dir / arguments.config.stem, {}
    for method in arguments.methods:
        for seed in arguments.seeds:
            own = [f"coevolution.method={method}", f"seed={seed}", f"log_dir={folder}"]
            own += [
                f"experiment_name={method}-{seed}",
                "ray.address=inline",
                "plot_interval_epochs=0",
            ]
            if not (path := folder / f"{method}-{seed}").exists():
                algatross.train(arguments.config, [*own, *arguments.set])
            runs[method, seed] = RunFolder(path)
    for method in arguments.methods:
        for side in RIVALS:
            results = [
                measure(
                    run, [x for (_, y), x in runs.items() if y != seed], side, arguments.episodes
                )
                for (own, seed), run in runs.items()
                if own == method
            ]
            for name in results[0]:
                values = [each[name] for each in results]
                listed = ", ".join(f"{x:.3g}" for x in values)
                print(
                    f"{method}, {side}, {name}: {statistics.fmean(values):.3g} ({listed})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
