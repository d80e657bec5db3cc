"""A plugin for moaim_speed.py: each process of a run logs the CPU time of its phases.

It times only the modules that a process has imported already, so that it adds none.
"""

import functools
import json
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

LOG = "ALGATROSS_PHASES"
SAMPLES, BYTES = "samples", "bytes"
UPDATES, ROLLOUTS, REFINEMENT = "Islands' updates", "Islands' rollouts", "Refinement's PPO"
_MOAIM = "algorithms.genetic.mo_aim"
PLAY = {
    UPDATES: ["algorithms.learner:Learner.learn"],
    ROLLOUTS: [],
    REFINEMENT: [],
    "Setting learners up": [
        f"{_MOAIM}.islands.algorithm:QualityDiversityPPO.train",
        f"{_MOAIM}.islands.problem:MainlandProblem.refine",
    ],
    "Islands' fitness": [f"{_MOAIM}.islands.problem:IslandProblem.assess"],
    "Scoring teams": [f"{_MOAIM}.islands.problem:MainlandProblem.score"],
    "Scoring the front": [
        f"{_MOAIM}.islands.problem:MainlandProblem.{name}" for name in ("judge", "screen")
    ],
}
OVERHEAD = {
    "Emitters, PCA and archives": [
        f"{_MOAIM}.archive:IslandArchive.{name}" for name in ("ask", "tell", "rescore")
    ],
    "Selection and variation": [f"{_MOAIM}.islands.algorithm:NSGA2.evolve"],
    "Migration and snapshots": [f"{_MOAIM}.population:PopulationServer.conclude"],
    "Packing genomes": [f"{_MOAIM}.parcels:Depot.{name}" for name in ("pack", "unpack")],
    "Checkpoints": [f"runs.writer:RunWriter.{name}" for name in ("save", "log")],
    "Ordering and filing plots": [
        "experiments.studio:Studio.notice",
        "experiments.studio:_Desk._file",
    ],
}


class _Thread(threading.local):
    def __init__(self) -> None:
        self.open: list[str] = []
        self.spent: Counter[str] = Counter()


_thread = _Thread()
_installed: set[tuple[type, str]] = set()


def logged(start: float, end: float) -> Counter[str]:
    """The totals of the phases that ended between two readings of `time.time`."""
    totals: Counter[str] = Counter()
    for line in Path(os.environ[LOG]).read_text().splitlines():
        clock, spent = json.loads(line)
        totals.update(spent if start < clock <= end else {})
    return totals


@contextmanager
def _phase(name: str) -> Iterator[None]:
    """Its time is taken out of that of the phase around it."""
    _thread.open.append(name)
    started = time.thread_time()
    try:
        yield
    finally:
        seconds = time.thread_time() - started
        _thread.spent[_thread.open.pop()] += seconds
        if _thread.open:
            _thread.spent[_thread.open[-1]] -= seconds
        else:
            with Path(os.environ[LOG]).open("a") as file:
                file.write(json.dumps([time.time(), _thread.spent]) + "\n")
            _thread.spent.clear()


def _timed(method: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def timed(owner: Any, *arguments: Any, **options: Any) -> Any:
        with _phase(name):
            result = method(owner, *arguments, **options)
            if method.__name__ == "learn":
                _thread.spent[SAMPLES] += arguments[0].done.numel() * len(owner.assignment.agents)
            elif method.__name__ == "pack":
                _thread.spent[BYTES] += len(result.message) + result.genes.size
            return result

    return timed


def _training_loop(name: str, *arguments: Any) -> Iterator[Any]:
    from algatross.algorithms.learners.training import rollouts

    with _phase(name):
        yield from rollouts(*arguments)


def install() -> None:
    for name, targets in (PLAY | OVERHEAD).items():
        for target in targets:
            path, _, attribute = target.partition(":")
            if module := sys.modules.get(f"algatross.{path}"):
                cls, method = getattr(module, attribute.split(".")[0]), attribute.split(".")[1]
                # An actor's class is a subclass, with its own copy of each method.
                for each in {cls, *cls.__subclasses__()}:
                    if method in vars(each) and (each, method) not in _installed:
                        _installed.add((each, method))
                        setattr(each, method, _timed(vars(each)[method], name))
    for name, path in ((ROLLOUTS, "algorithm"), (REFINEMENT, "refinement")):
        if module := sys.modules.get(f"algatross.{_MOAIM}.islands.{path}"):
            module.rollouts = functools.partial(_training_loop, name)


install()
