"""Trains MO-AIM on the shipped config of each kind of environment, and compares it with chance.

    python scripts/benchmarks/environments.py [CONFIG]...

For each objective, the front's best team and a random policy play the same fresh episodes.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import algatross
from algatross.config.goals import Selector
from algatross.core.seeding import derive
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import resolve_objectives
from algatross.inference.loaded_run import LoadedRun
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import select_team

FOLDER = Path(__file__).parents[2] / "config"
CONFIGS = [
    "vmas/simple_tag",
    "vmas/balance",
    "inspection/moaim",
    "smax/3m",
    "momaland/mobeach",
    "momaland/moitem_gathering",
]
EPISODES = 256


def compare_with_random(run: Path) -> list[str]:
    """Return a table row for each objective, with the scores of its best team and random play."""
    rows = []
    with closing(LoadedRun.from_folder(RunFolder(run), None, False)) as loaded_run:
        for name in loaded_run.checkpoint.units["mainlands"]:
            rollout_spec, front = loaded_run.make_rollout_spec(
                loaded_run.load_mainland(name), name, {}, EPISODES, derive("fresh")
            )
            worlds = loaded_run.open_worlds(name)
            objectives = resolve_objectives(worlds.spec, front.objectives, rollout_spec.seats, ())
            random_play = EvalTask(rollout_spec, objectives).run(worlds).episodes[0]
            for column, (objective, settings) in enumerate(front.objectives.items()):
                best = select_team(front, Selector(preference={objective: 1}))
                trained = (
                    EvalTask(rollout_spec, objectives, best.policy_pool).run(worlds).episodes[0]
                )
                cells = [
                    f"{x[:, column].mean():.3g} ± {x[:, column].std() / EPISODES**0.5:.2g}"
                    for x in (trained, random_play)
                ]
                rows.append(f"| {name} | {objective} ({settings.goal}) | {' | '.join(cells)} |")
    return rows


def main() -> None:
    """Train each config, and print its cost and its scores."""
    for config in sys.argv[1:] or [FOLDER / f"{name}.yml" for name in CONFIGS]:
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            run = algatross.train(
                config, [f"log_dir={folder}", "ray.address=inline", "env.workers=1"]
            )
            seconds = time.process_time() - started
            steps = RunFolder(run).metrics()[-1]["env_steps"]
            print(
                f"{config}: {steps:,} steps, {seconds:.0f} CPU-seconds",
                *compare_with_random(run),
                sep="\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
