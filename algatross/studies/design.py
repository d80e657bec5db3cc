"""Works out the config of every run of a study, without starting or writing anything."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from algatross.algorithms.single_team.plan import SingleTeamPlan
from algatross.config.loader import apply_value, locate_errors, merge, merge_extends, to_config
from algatross.config.schema import Config
from algatross.config.study import DEFAULT_SETTING, read_study
from algatross.config.yaml_io import Node
from algatross.core.errors import ConfigError, InputError
from algatross.core.seeding import derive
from algatross.experiments.planning import Job, plan_job
from algatross.studies.tasks import BenchmarkTask, make_task, make_tuning_task
from algatross.studies.trials import Trial, draw_trials

# The settings that a study decides for every run, each with the study's own key for it.
_OWNED = {
    "algorithm": "algorithms",
    "seed": "seeds",
    "epochs": "env_steps",
    "max_env_steps": "env_steps",
    "log_dir": "log_dir",
    "experiment_name": "name",
    "ray": "ray",
}


@dataclass(frozen=True)
class Method:
    """An algorithm with one of the study's settings. A report compares methods."""

    algorithm: str
    setting: str = DEFAULT_SETTING

    def __str__(self) -> str:
        plain = self.setting == DEFAULT_SETTING
        return self.algorithm if plain else f"{self.algorithm}: {self.setting}"


@dataclass(frozen=True)
class StudyRun:
    """One run of a study: a method on a task, with one seed."""

    task: BenchmarkTask
    method: Method
    config: Config
    tree: Node
    """The config as it was read, so that an error can name the file and line of a setting."""

    @property
    def path(self) -> Path:
        """The run's folder."""
        return Path(self.config.log_dir) / str(self.config.experiment_name)

    def __str__(self) -> str:
        return f"{self.task.name}, {self.method}, seed {self.config.seed}"


class Design:
    """A study file, expanded into its tasks, its trials and its runs.

    The constructor checks every config that the study could come to train, and raises InputError
    for the first mistake.

    Args:
        file: The study's YAML file.
        overrides: Settings of the form `a.b=value`, as for `--set`.
    """

    def __init__(self, file: str | PathLike[str], overrides: Iterable[str] = ()) -> None:
        self.study, self.tree = study, tree = read_study(file, overrides)
        self.folder = Path(study.log_dir).expanduser() / study.name
        self.tasks = {
            name: make_task(study, tree, name, self._build_task_tree(name)) for name in study.tasks
        }
        self.trials: Mapping[str, list[Trial]] = {
            name: draw_trials(study, name, self._get_node("algorithms", name, "search"))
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
        """Return the name of each task with that of each algorithm that runs on it."""
        study = self.study
        return [(t, a) for t in study.tasks for a in study.algorithms if study.list_settings(t, a)]

    def reported_runs(self, task: str, algorithm: str, trial: Trial) -> list[StudyRun]:
        """Return an algorithm's reported runs on a task, by setting and then by seed."""
        return [
            run
            for setting in self.study.list_settings(task, algorithm)
            for run in self._make_runs(
                self.tasks[task],
                Method(algorithm, setting),
                trial,
                self.study.seeds,
                self.folder / "runs" / task / algorithm / setting,
            )
        ]

    def tuning_runs(self, task: str, algorithm: str, trial: Trial) -> list[StudyRun]:
        """Return the runs that score one trial, one for each tuning seed."""
        tuning, folder = self.study.tuning, self.folder / "tuning" / task / algorithm
        if tuning is None:
            return []
        own = make_tuning_task(self.tasks[task], tuning.env_steps)
        return self._make_runs(own, Method(algorithm), trial, tuning.seeds, folder)

    def _make_runs(
        self, task: BenchmarkTask, method: Method, trial: Trial, seeds: Iterable[int], folder: Path
    ) -> list[StudyRun]:
        with _name_run_in_errors(task, method):
            tree = self._build_run_tree(task.name, method, trial)
            config = to_config(tree)
        # The folder's name has a hash, so a run is reused only if it would give the same result.
        settings = config.dump_for_hash()
        if config.early_stopping.metric:
            settings["early_stopping"] = config.early_stopping.model_dump(mode="json")
        mark = f"{derive(settings, task.mainland, task.protocol.conditions):016x}"[-8:]
        shared: dict[str, Any] = {
            "epochs": None,
            "max_env_steps": task.budget,
            "log_dir": str(folder),
            "ray": config.ray.model_copy(update={"address": self.study.ray.address}),
        }
        if "plot_interval_epochs" not in config.model_fields_set:  # The report has its own plots.
            shared["plot_interval_epochs"] = 0
        if config.retention.last == 1:  # The compared epoch may be the one before the last.
            shared["retention"] = config.retention.model_copy(update={"last": 2})
        own = [{"seed": seed, "experiment_name": f"seed-{seed}-{mark}"} for seed in seeds]
        return [
            StudyRun(task, method, config.model_copy(update=shared | each), tree) for each in own
        ]

    def _build_task_tree(self, task: str) -> Node:
        return self._merge_block(self._merge_block(None, "tasks", task, "config"), "config")

    def _build_run_tree(self, task: str, method: Method, trial: Trial) -> Node:
        """Merge the blocks that make up a run's config, from the most general to the least."""
        name = method.algorithm
        algorithm = self._get_node("algorithms", name, "algorithm")
        if self.study.algorithms[name].algorithm is None:
            algorithm = Node(name, self._get_node("algorithms", name).origin)
        tree = apply_value(self._build_task_tree(task), "algorithm", algorithm)
        tree = self._merge_block(tree, "algorithms", name, "config")
        tree = self._merge_block(tree, "tasks", task, "algorithms", name)
        for dotted, value in trial.items():
            if dotted.split(".")[:2] != ["algorithm", "params"]:
                _refuse_owned(dotted.partition(".")[0], value)
            tree = apply_value(tree, dotted, value)
        return self._merge_block(tree, "settings", method.setting, "config")

    def _merge_block(self, base: Node | None, *key: str) -> Node:
        """Return `base` with the study file's block of config at `key` merged over it."""
        block = self._get_node(*key)
        if not isinstance(block.value, dict):
            return base or replace(block, value={})
        # Once the algorithm has been chosen, a block may change its parameters.
        allowed, algorithm = {}, block.value.get("algorithm")
        if base and "algorithm" in base.value and algorithm and _has_only_params(algorithm):
            allowed = {"algorithm": algorithm}
        for name, node in block.value.items():
            if name not in allowed:
                _refuse_owned(name, node)
        if "extends" in block.value:
            file = block.value["extends"].origin.rpartition(":")[0]
            folder = Path() if file.startswith("--set") else Path(file).parent
            block = merge_extends(block, folder)
        # An extended file may also be trained alone, so its own values of these are dropped.
        over = {name: node for name, node in block.value.items() if name not in _OWNED}
        return merge(base, replace(block, value=over | allowed))

    def _get_node(self, *key: str) -> Node:
        """Return the study file's node at `key`, or an empty one if there is none."""
        node = self.tree
        for part in key:
            entries = node.value if isinstance(node.value, dict) else {}
            node = entries.get(part, Node(None, node.origin))
        return node

    def _check(self, run: StudyRun) -> None:
        """Raise InputError if the run cannot be trained or scored, and collect its notes."""
        with _name_run_in_errors(run.task, run.method):
            with locate_errors(run.tree):
                _check_same_task(run)
            job = plan_job(run.config, run.tree)
            with locate_errors(run.tree):
                _check_trains_the_team(run.task, job)
        notes = [f"{run.task.name}, {run.method}: {note}" for note in job.notes]
        self.notes += [note for note in notes if note not in self.notes]


@contextmanager
def _name_run_in_errors(task: BenchmarkTask, method: Method) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} (For {method} on {task.name}.)") from error


def _has_only_params(algorithm: Node) -> bool:
    return isinstance(algorithm.value, dict) and algorithm.value.keys() == {"params"}


def _refuse_owned(name: str, node: Node) -> None:
    if name in _OWNED:
        raise InputError(
            f"{node.origin}: {name}: the study sets this for every run. "
            f"Use its own `{_OWNED[name]}`."
        )


def _check_same_task(run: StudyRun) -> None:
    """Refuse a run that has changed its task's environment, or the team that is scored."""
    task, config, cure = run.task, run.config, "Make this a task of its own."
    key = ("mainlands", task.mainland)
    for unit in [(), key] if task.mainland in config.mainlands else [()]:
        envs = [c.get_env(unit).model_dump(exclude={"workers"}) for c in (task.config, config)]
        if envs[0] != envs[1]:
            raise ConfigError(f"all runs of a task share its environment. {cure}", (*unit, "env"))
    own = config.mainlands.get(task.mainland)
    if own is None or own.team != task.config.mainlands[task.mainland].team:
        raise ConfigError(f"all runs of a task field the team that is scored. {cure}", key)


def _check_trains_the_team(task: BenchmarkTask, job: Job) -> None:
    """Refuse a single-team learner that would leave a member of the scored team untrained."""
    if isinstance(job.plan, SingleTeamPlan):
        if job.config.get_env(key := ("mainlands", task.mainland)) != job.config.env:
            message = (
                "a single team trains in the top-level `env`, and would be scored in this one."
            )
            raise ConfigError(f"{message} Move it to the top level.", (*key, "env"))
        trained = {slot.agent for slot in job.plan.slots}
        if missing := [agent for agent in task.protocol.agents if agent not in trained]:
            message = f"'{missing[0]}' is in the team that is scored, so it must learn. Remove it."
            raise ConfigError(message, ("opponents",))
