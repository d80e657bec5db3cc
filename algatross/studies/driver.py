"""Runs a study: first its tuning, then its reported runs, and then its report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from algatross.config.loader import locate_errors
from algatross.core.errors import ConfigError, RunError
from algatross.core.snapshot import Table
from algatross.distributed.cluster import open_executor_for
from algatross.distributed.executor import Executor
from algatross.studies.design import Design, Method, StudyRun
from algatross.studies.history import read_history
from algatross.studies.report import write_report
from algatross.studies.results import Result, TaskResults
from algatross.studies.training import is_finished
from algatross.studies.trials import Trial
from algatross.studies.tuning import TrialResult, tune
from algatross.studies.worker_pool import WorkerPool


@dataclass(frozen=True)
class Outcome:
    """How a study ended."""

    report: str
    """The text of `report.md`."""
    failed: int
    """The number of runs that failed."""


def run_study(design: Design, say: Callable[[str], None]) -> Outcome:
    """Train the runs that are not finished, and report on all of them. Progress goes to `say`."""
    with _lock_folder(design):
        with ExitStack() as stack:
            runner = _Runner(design, stack, say)
            trials = tune(design, runner.complete) if design.study.tuning else []
            runs = [
                run
                for (task, algorithm), trial in _select_trials(design, trials).items()
                for run in design.reported_runs(task, algorithm, trial)
            ]
            results = runner.complete(runs)
        grouped: dict[str, dict[Method, list[Result]]] = {name: {} for name in design.tasks}
        for result in results.values():
            grouped[result.run.task.name].setdefault(result.run.method, []).append(result)
        tasks = [TaskResults(design.tasks[name], own) for name, own in grouped.items()]
        rows = [
            [run.task.name, *astuple(run.method), run.config.seed, run.path, cause]
            for run, cause in runner.failures
        ]
        failures = Table(["task", "algorithm", "setting", "seed", "run", "cause"], rows)
        try:
            report = write_report(design.folder, design.study, tasks, trials, failures)
        except OSError as error:
            raise RunError(f"The report cannot be written ({error}). The runs are kept.") from error
    return Outcome(report, len(rows))


def _select_trials(design: Design, trials: Sequence[TrialResult]) -> dict[tuple[str, str], Trial]:
    """Return the trial to report for each task and algorithm, unless all of its trials failed."""
    if design.study.tuning is None:
        return {pair: {} for pair in design.pairs()}
    return {(each.task, each.algorithm): each.trial for each in trials if each.chosen}


class _Runner:
    """Trains batches of runs. It starts Ray when a run first needs it, and `stack` stops Ray."""

    def __init__(self, design: Design, stack: ExitStack, say: Callable[[str], None]) -> None:
        self._design, self._stack, self._say = design, stack, say
        self._executor: Executor | None = None
        self.failures: list[tuple[StudyRun, str]] = []

    def complete(self, runs: Sequence[StudyRun]) -> dict[Path, Result]:
        """Train the runs that are not finished, and return the results by folder, in order.

        A run that fails has no result, and is added to `failures`.
        """
        distinct = {run.path: run for run in runs}  # Two trials may give the same config.
        left = [run for run in distinct.values() if not is_finished(run)]
        self._say(f"{len(left)} of {len(distinct)} runs are left to train.")
        # Runs go seed by seed, so that an interrupted study has some results for every method.
        causes = self._train(sorted(left, key=lambda run: run.config.seed)) if left else {}
        results = {}
        for path, run in distinct.items():
            history, budget = [] if path in causes else read_history(path), run.task.budget
            within = [each for each in history if each.env_steps <= budget]
            if within and within[-1].env_steps:  # A single-team learner's epoch 0 is untrained.
                results[path] = Result(run, within)
                continue
            if path in causes:
                cause = causes[path]
            elif len(within) == len(history):
                cause = "It stopped before it had trained. Change its early_stopping or callbacks."
            else:
                cause = (
                    f"Its first epoch takes {history[len(within)].env_steps:,} steps, and the "
                    f"budget is {budget:,}. Raise env_steps, or make epochs shorter."
                )
            self.failures.append((run, cause))
        return results

    def _train(self, runs: Sequence[StudyRun]) -> dict[Path, str]:
        if self._executor is None:
            # Ray is given the GPUs if any run may use one.
            first = min(runs, key=lambda run: run.config.device == "cpu")
            with locate_errors(self._design.tree):
                self._executor = self._stack.enter_context(open_executor_for(first.config))
        try:
            limit = self._design.study.ray.parallel_runs
            return WorkerPool(runs, self._executor, limit, self._say).train_all()
        except KeyboardInterrupt:
            self._say("Stopped. The same command goes on from here.")
            raise


@contextmanager
def _lock_folder(design: Design) -> Iterator[None]:
    """Make the study's folder, and keep other processes from writing to it."""
    folder, lock = design.folder, FileLock(design.folder / ".lock")
    with locate_errors(design.tree):
        if (folder / "run.json").exists():
            raise ConfigError(f"{folder} is a run's folder. Choose another name.", ("name",))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            message = f"another process is writing {folder}. Stop it, or wait for it."
            raise ConfigError(message, ("name",)) from None
        except OSError as error:
            message = f"{folder} cannot be written ({error.strerror}). Name another folder."
            raise ConfigError(message, ("log_dir",)) from None
    try:
        yield
    finally:
        lock.release()
