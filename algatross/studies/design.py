"""From a study file to the config of every run. Nothing is started or written."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from algatross.algorithms.single_team.plan import SingleTeamPlan
from algatross.config.loader import locate_errors, merge, merge_extends, to_config, with_value
from algatross.config.operations import MonitoringSettings
from algatross.config.schema import Config
from algatross.config.study import DEFAULT_SETTING, read_study
from algatross.config.yaml_io import Node
from algatross.core.errors import ConfigError, InputError
from algatross.core.seeding import derive
from algatross.experiments.planning import Job, plan_job
from algatross.studies.tasks import Task, make_task, make_tuning_task
from algatross.studies.trials import Trial, draw_trials

# What the study decides for every run, with the key that does so.
_OWNED = {
    "algorithm": "algorithms",
    "seed": "seeds",
    "epochs": "env_steps",
    "max_env_steps": "env_steps",
    "log_dir": "log_dir",
    "experiment_name": "name",
    "ray": "ray",
}
_UNWATCHED = MonitoringSettings(loggers=(), plot_interval_epochs=0)


@dataclass(frozen=True)
class Method:
    algorithm: str
    setting: str = DEFAULT_SETTING

    def __str__(self) -> str:
        plain = self.setting == DEFAULT_SETTING
        return self.algorithm if plain else f"{self.algorithm}: {self.setting}"


@dataclass(frozen=True)
class Run:
    task: Task
    method: Method
    config: Config
    tree: Node

    @property
    def path(self) -> Path:
        return Path(self.config.log_dir) / str(self.config.experiment_name)

    def __str__(self) -> str:
        return f"{self.task.name}, {self.method}, seed {self.config.seed}"


class Design:
    """Making one checks every config that the study could come to train."""

    def __init__(self, file: str | PathLike[str], overrides: Iterable[str] = ()) -> None:
        self.study, self.tree = study, tree = read_study(file, overrides)
        self.folder = Path(study.log_dir).expanduser() / study.name
        self.tasks = {
            name: make_task(study, tree, name, self._task_tree(name)) for name in study.tasks
        }
        self.trials: Mapping[str, list[Trial]] = {
            name: draw_trials(study, name, self._node("algorithms", name, "search"))
            for name in study.algorithms
        }
        self.notes: list[str] = []
        for task, algorithm in self.pairs():
            for trial in self.trials[algorithm]:
                for run in self.reported_runs(task, algorithm, trial)[:: len(study.seeds)]:
                    self._check(run)
                if study.tuning and DEFAULT_SETTING not in study.list_settings(task, algorithm):
                    self._check(self.tuning_runs(task, algorithm, trial)[0])

    def pairs(self) -> list[tuple[str, str]]:
        """Each task, with each algorithm that runs on it."""
        study = self.study
        return [(t, a) for t in study.tasks for a in study.algorithms if study.list_settings(t, a)]

    def reported_runs(self, task: str, algorithm: str, trial: Trial) -> list[Run]:
        """By setting, then by seed."""
        return [
            run
            for setting in self.study.list_settings(task, algorithm)
            for run in self._runs(
                self.tasks[task],
                Method(algorithm, setting),
                trial,
                self.study.seeds,
                self.folder / "runs" / task / algorithm / setting,
            )
        ]

    def tuning_runs(self, task: str, algorithm: str, trial: Trial) -> list[Run]:
        tuning, folder = self.study.tuning, self.folder / "tuning" / task / algorithm
        if tuning is None:
            return []
        own = make_tuning_task(self.tasks[task], tuning.env_steps)
        return self._runs(own, Method(algorithm), trial, tuning.seeds, folder)

    def _runs(
        self, task: Task, method: Method, trial: Trial, seeds: Iterable[int], folder: Path
    ) -> list[Run]:
        with _saying_where(task, method):
            tree = self._run_tree(task.name, method, trial)
            config = to_config(tree)
        # The name holds a hash, so that a run is used again exactly when it would repeat.
        settings = config.dump_for_hash()
        mark = f"{derive(settings, task.mainland, task.protocol.conditions):016x}"[-8:]
        shared = {
            "epochs": None,
            "max_env_steps": task.budget,
            "log_dir": str(folder),
            **dict(_UNWATCHED),
            "ray": config.ray.model_copy(update={"address": self.study.ray.address}),
        }
        own = [{"seed": seed, "experiment_name": f"seed-{seed}-{mark}"} for seed in seeds]
        return [Run(task, method, config.model_copy(update=shared | each), tree) for each in own]

    def _task_tree(self, task: str) -> Node:
        return self._over(self._over(None, "tasks", task, "config"), "config")

    def _run_tree(self, task: str, method: Method, trial: Trial) -> Node:
        name = method.algorithm
        tree = self._over(self._task_tree(task), "algorithms", name, "config")
        tree = self._over(tree, "tasks", task, "algorithms", name)
        for dotted, value in trial.items():
            _refuse_owned(dotted.partition(".")[0], value)
            tree = with_value(tree, dotted, value)
        tree = self._over(tree, "settings", method.setting, "config")
        algorithm = self.study.algorithms[name].algorithm or name
        return with_value(tree, "algorithm", Node(algorithm, self._node("algorithms", name).origin))

    def _over(self, base: Node | None, *key: str) -> Node:
        """`base`, with the block of config at `key` merged over it."""
        block = self._node(*key)
        if not isinstance(block.value, dict):
            return base or replace(block, value={})
        for name, node in block.value.items():
            _refuse_owned(name, node)
        if "extends" in block.value:
            file = block.value["extends"].origin.rpartition(":")[0]
            folder = Path() if file.startswith("--set") else Path(file).parent
            block = merge_extends(block, folder)
        # A file that also trains alone may have these.
        over = {name: node for name, node in block.value.items() if name not in _OWNED}
        return merge(base, replace(block, value=over))

    def _node(self, *key: str) -> Node:
        node = self.tree
        for part in key:
            entries = node.value if isinstance(node.value, dict) else {}
            node = entries.get(part, Node(None, node.origin))
        return node

    def _check(self, run: Run) -> None:
        with _saying_where(run.task, run.method):
            with locate_errors(run.tree):
                _check_same_task(run)
            job = plan_job(run.config, run.tree)
            with locate_errors(run.tree):
                _check_trains_the_team(run.task, job)
        notes = [f"{run.task.name}, {run.method}: {note}" for note in job.notes]
        if unused := [key for key in MonitoringSettings.model_fields if key in run.tree.value]:
            notes.append(f"Unused in a study, which has its own report: {', '.join(unused)}.")
        self.notes += [note for note in notes if note not in self.notes]


@contextmanager
def _saying_where(task: Task, method: Method) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} (For {method} on {task.name}.)") from error


def _refuse_owned(name: str, node: Node) -> None:
    if name in _OWNED:
        raise InputError(
            f"{node.origin}: {name}: the study sets this for every run. "
            f"Use its own `{_OWNED[name]}`."
        )


def _check_same_task(run: Run) -> None:
    task, config, cure = run.task, run.config, "Make this a task of its own."
    ours, theirs = (c.env.model_dump(exclude={"workers"}) for c in (task.config, config))
    if ours != theirs:
        raise ConfigError(f"all runs of a task share its environment. {cure}", ("env",))
    own, key = config.mainlands.get(task.mainland), ("mainlands", task.mainland)
    if own is None or own.team != task.config.mainlands[task.mainland].team:
        raise ConfigError(f"all runs of a task field the team that is scored. {cure}", key)


def _check_trains_the_team(task: Task, job: Job) -> None:
    if isinstance(job.plan, SingleTeamPlan):
        trained = {slot.agent for slot in job.plan.slots}
        if missing := [agent for agent in task.protocol.agents if agent not in trained]:
            message = f"'{missing[0]}' is in the team that is scored, so it must learn. Remove it."
            raise ConfigError(message, ("opponents",))
