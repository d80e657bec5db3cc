"""Times Algatross and its peers by turns on one core. docs/speed.md gives the method.

    python scripts/benchmarks/peers [--contestants NAME...] [--parts PART...] [--repeats N]

It prints Markdown tables, and writes every trial's figures as JSON. It needs Linux.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import measures
from contestants import CONTESTANTS, HERE, OURS, OURS_COLD, Task, launch_of
from scratch import default_folder, python_for
from tables import Race, Rate, Results, Start
from trials import ROOT, Core, Trial

PARTS = ("products", "1x256", "32x8", "race")
GOAL = -10.0
_BOTH_OURS = (OURS, OURS_COLD)
_CACHING = (OURS, "jax-cached")
_PATIENCE = 600  # Seconds, after which a trial that still has no figure is an error.


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.core = options, Core(options.core, options.clock == "cpu")
        self.results = Results(_about(options), GOAL, options.cap)
        self._warmed: set[tuple[str, str]] = set()

    def run(self) -> None:
        options = self.options
        for seed in range(options.seed, options.seed + options.repeats):
            for part in options.parts:
                if part == "products":
                    self.products()
                    continue
                for name in options.contestants:
                    if part == "32x8" and name in ("benchmarl", "rllib"):
                        continue  # They train one learner.
                    print(f"Seed {seed}, {part}: {name}", file=sys.stderr)
                    task = Task(f"spread_{part}", seed, options.set if name in _BOTH_OURS else ())
                    (self.race if part == "race" else self.rate)(name, task)
                    self.save()
        self.save()

    def save(self) -> None:
        self.options.out.write_text(json.dumps(asdict(self.results)) + "\n")

    def products(self) -> None:
        process = self.core.start([sys.executable, str(HERE / "matmul.py")], {}, subprocess.PIPE)
        self.results.products.append(json.loads(process.communicate()[0]))

    def rate(self, name: str, task: Task) -> None:
        label, seconds = task.name.removeprefix("spread_"), self.options.seconds
        self._warm(name, task)
        trial = None
        if name not in (OURS_COLD, "jax-cached"):  # A cache makes no difference to a rate.
            trial = self._trial(name, task, lambda t: bool(measures.rate(t.points, seconds)))
        first = trial if trial and name != OURS else self._first_update(name, task)
        self.results.starts.append(Start(label, name, task.seed, first.points[0].since_launch))
        if trial is None:
            return
        figures = measures.rate(trial.points, seconds), task.workload().flops, trial.peak_bytes
        self.results.rates.append(Rate(label, name, task.seed, *figures, trial.core_share))

    def race(self, name: str, task: Task) -> None:
        cap, block = self.options.cap, task.workload().epoch_steps
        earlier = [each for each in self.results.races if each.contestant == name]
        if any(each.steps < block or each.episode_return < GOAL - 1 for each in earlier):
            return  # Another seed would not close such a gap.
        self._warm(name, task)
        trial = self._trial(
            name, task, lambda t: t.elapsed > cap or bool(measures.arrival(t.points, block, GOAL))
        )
        points = [each for each in trial.points if each.since_launch <= cap]
        if end := measures.arrival(points, block, GOAL):
            points = points[: points.index(end) + 1]
        reached = points[-1].steps if points else 0, measures.recent_return(points, block)
        curve = [(round(p.since_launch, 2), p.steps, p.episode_return) for p in points]
        seconds = end and end.since_launch
        self.results.races.append(Race(name, task.seed, seconds, *reached, trial.core_share, curve))

    def _warm(self, name: str, task: Task) -> None:
        """Fill the cache of compiled code."""
        if name in _CACHING and (name, task.name) not in self._warmed:
            self._first_update(name, task)
            self._warmed.add((name, task.name))

    def _first_update(self, name: str, task: Task) -> Trial:
        """We report once an epoch, so for this an epoch is one update."""
        task = replace(task, overrides=[*task.overrides, "learner.updates_per_epoch=1"])
        return self._trial(name, task, lambda trial: bool(trial.points))

    def _trial(self, name: str, task: Task, enough: Callable[[Trial], bool]) -> Trial:
        limit = _PATIENCE + max(self.options.cap, self.options.seconds)
        with tempfile.TemporaryDirectory() as folder:
            launch = launch_of(name, task, Path(folder), self.options.scratch)
            log = Path(folder, "log")
            trial = self.core.watch(launch, log, lambda t: enough(t) or t.elapsed > limit)
        if not enough(trial):
            raise SystemExit(f"{name} gave no figure for {task.name} within {limit:g} s.")
        return trial


def _about(options: argparse.Namespace) -> dict[str, str]:
    _, _, rest = Path("/proc/cpuinfo").read_text().partition("model name")
    about = {
        "Processor": rest.partition("\n")[0].strip(": \t") or platform.machine(),
        "Python": platform.python_version(),
        "Clock": options.clock,
        "Repeats": f"{options.repeats}, from seed {options.seed}, as median (least to most)",
    }
    return about | ({"Our settings": " ".join(options.set)} if options.set else {})


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "peers", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, cores = parser.add_argument, sorted(os.sched_getaffinity(0))
    add("--contestants", nargs="+", choices=(*CONTESTANTS, OURS_COLD), default=CONTESTANTS)
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--repeats", type=int, default=3, help="each has the next seed")
    add("--seed", type=int, default=1000, help="the first")
    add("--seconds", type=float, default=6, help="the least over which a rate is taken")
    add("--cap", type=float, default=60, help="seconds after which a race is given up")
    add("--core", type=int, choices=cores, default=cores[-1])
    add("--clock", choices=("wall", "cpu"), default="wall", help="cpu suits a busy machine")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="for Algatross only")
    add("--scratch", type=Path, default=default_folder(), help="for the peers' environments")
    add("--out", type=Path, default=ROOT / "experiments/peers.json")
    add("--install", action="store_true", help="only make those environments")
    options = parser.parse_args()
    if min(options.repeats, options.seconds, options.cap) <= 0:
        parser.error("--repeats, --seconds and --cap must be positive")
    options.scratch = options.scratch.absolute()
    return options


def main() -> None:
    options = _options()
    for name in options.contestants:
        if name not in _BOTH_OURS:
            python_for(name.removesuffix("-cached"), options.scratch)
    if options.install:
        return
    options.out.parent.mkdir(parents=True, exist_ok=True)
    contest = Contest(options)
    try:
        contest.run()
    finally:  # A run that is cut short still shows what it has.
        print(contest.results.markdown())


if __name__ == "__main__":
    main()
