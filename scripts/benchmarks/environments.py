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
from algatross.runs.fronts import select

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


def rows(run: Path) -> list[str]:
    found = []
    with closing(LoadedRun.of(RunFolder(run), None, False)) as stage:
        for name in stage.checkpoint.units["mainlands"]:
            rollout_spec, front = stage.make_rollout_spec(
                stage.mainland(name), name, {}, EPISODES, derive("fresh")
            )
            measures = resolve_objectives(stage.spec, front.objectives, rollout_spec.seats, ())
            chance = EvalTask(rollout_spec, measures).run(stage.worlds).episodes[0]
            for column, (objective, settings) in enumerate(front.objectives.items()):
                best = select(front, Selector(preference={objective: 1}))
                trained = (
                    EvalTask(rollout_spec, measures, best.policy_pool).run(stage.worlds).episodes[0]
                )
                cells = [
                    f"{x[:, column].mean():.3g} ± {x[:, column].std() / EPISODES**0.5:.2g}"
                    for x in (trained, chance)
                ]
                found.append(f"| {name} | {objective} ({settings.goal}) | {' | '.join(cells)} |")
    return found


def main() -> None:
    for config in sys.argv[1:] or [FOLDER / f"{name}.yml" for name in CONFIGS]:
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            run = algatross.train(
                config, [f"log_dir={folder}", "ray.address=inline", "env.workers=1"]
            )
            seconds, steps = (
                time.process_time() - started,
                RunFolder(run).metrics()[-1]["env_steps"],
            )
            print(
                f"{config}: {steps:,} steps, {seconds:.0f} CPU-seconds",
                *rows(run),
                sep="\n",
                flush=True,
            )


if __name__ == "__main__":
    main()
