"""A plugin for moaim_speed.py, with which each process of a run logs the CPU time of its phases.

It times only the modules that a process has imported already, so that it adds no imports.
"""

import functools
import json
import os
import pickle
import pkgutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

LOG = "ALGATROSS_PHASES"
"""The environment variable that names the file to which all processes append."""
SAMPLES, BYTES = "samples", "bytes"
UPDATES, ROLLOUTS, REFINEMENT = "Islands' updates", "Islands' rollouts", "Refinement's PPO"
_MOAIM = "algatross.algorithms.genetic.mo_aim"
_TRAINING = "algatross.algorithms.learners.training"


def _name_methods(cls: str, *methods: str) -> list[str]:
    return [f"{cls}.{method}" for method in methods]


# Each phase has the methods whose time it counts. A phase that runs inside another is taken out of
# the outer one, so `train` is left with what it spends outside the training loop.
PLAY = {
    UPDATES: ["algatross.algorithms.learners.base:Learner.learn"],
    ROLLOUTS: [],
    REFINEMENT: [f"{_MOAIM}.mainlands.refinement.task:RefinementTask.run"],
    "Setting learners up": [f"{_MOAIM}.islands.island:Island.train"],
    "Making proposals": [f"{_MOAIM}.mainlands.refinement.improver:FrontImprover.propose"],
    "Islands' fitness": [f"{_MOAIM}.islands.island:Island.evaluate"],
    "Scoring teams": [f"{_MOAIM}.mainlands.mainland:Mainland._play"],
    "Scoring the front": [f"{_MOAIM}.mainlands.front:KeptFront.add"],
}
OVERHEAD = {
    "Emitters, PCA and archives": _name_methods(
        f"{_MOAIM}.islands.archive:IslandArchive", "ask", "tell", "rescore"
    ),
    "Selection and variation": [f"{_MOAIM}.mainlands.unit:MainlandUnit.evolve"],
    "Migration and snapshots": [
        *_name_methods(
            f"{_MOAIM}.population:PopulationServer", "make_task", "add_results", "end_epoch"
        ),
        *_name_methods(f"{_MOAIM}.islands.archive:IslandArchive", "load", "save"),
    ],
    "Checkpoints": _name_methods("algatross.runs.writer:RunWriter", "save", "log"),
    "Requesting and saving plots": [
        "algatross.experiments.media:MediaWriter.add_epoch",
        "algatross.experiments.media:_RenderQueue._save",
    ],
}
_TARGETS = {target: phase for phase, targets in (PLAY | OVERHEAD).items() for target in targets}


class _Thread(threading.local):
    def __init__(self) -> None:
        self.open: list[str] = []
        self.spent: Counter[str] = Counter()


_thread = _Thread()
_installed: set[str] = set()


def read_totals(start: float, end: float) -> Counter[str]:
    """Return the totals of the phases that ended between two readings of `time.time`."""
    totals: Counter[str] = Counter()
    for line in Path(os.environ[LOG]).read_text().splitlines():
        clock, spent = json.loads(line)
        totals.update(spent if start < clock <= end else {})
    return totals


def check_targets() -> None:
    """Import all that is to be timed, and raise an error for anything that no longer exists."""
    for target in _TARGETS:
        pkgutil.resolve_name(target)


@contextmanager
def _phase(name: str) -> Iterator[None]:
    """Count a block's CPU time under `name`, and take it out of the phase around it."""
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


def _count_bytes(message: Any) -> int:
    """Return the size of a message when it is pickled as Ray does it, without copying arrays."""
    arrays: list[pickle.PickleBuffer] = []
    rest = pickle.dumps(message, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)


def _time_method(method: Callable[..., Any], phase: str) -> Callable[..., Any]:
    name = method.__name__

    @functools.wraps(method)
    def timed(owner: Any, *arguments: Any, **options: Any) -> Any:
        with _phase(phase):
            result = method(owner, *arguments, **options)
            if name == "learn":
                _thread.spent[SAMPLES] += arguments[0].done.numel() * len(owner.assignment.agents)
            elif name in ("make_task", "add_results") and owner.plan.config.ray.address != "inline":
                messages = [result] if name == "make_task" else arguments[0].values()
                _thread.spent[BYTES] += sum(map(_count_bytes, messages))
            return result

    return timed


def _time_loop(run_updates: Callable[..., Any]) -> Callable[..., Any]:
    def timed(*arguments: Any) -> Any:
        with _phase(REFINEMENT if REFINEMENT in _thread.open else ROLLOUTS):
            return run_updates(*arguments)

    return timed


def install() -> None:
    """Start timing whatever this process has imported. It may be called again later."""
    for target in _TARGETS.keys() - _installed:
        if target.partition(":")[0] in sys.modules:
            path, _, method = target.rpartition(".")
            cls = pkgutil.resolve_name(path)
            setattr(cls, method, _time_method(getattr(cls, method), _TARGETS[target]))
            _installed.add(target)
    if _TRAINING not in _installed and (module := sys.modules.get(_TRAINING)):
        module.run_updates = _time_loop(module.run_updates)
        _installed.add(_TRAINING)


install()
