"""The schema of a study file, and the code that reads and checks one."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from algatross.config.base import (
    Count,
    Integer,
    Name,
    Natural,
    Number,
    OneOrMany,
    Positive,
    Settings,
)
from algatross.config.evolution import Algorithm
from algatross.config.loader import apply_overrides, locate_errors, read_tree, validate
from algatross.config.yaml_io import Node
from algatross.core.errors import ConfigError, InputError, Key, describe_unknown

DEFAULT_SETTING = "default"
_NAMED_BLOCKS = ("tasks", "algorithms", "settings")


def _check_distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if twice := [seed for seed in seeds if seeds.count(seed) > 1]:
        raise ValueError(f"{twice[0]} is given twice. Remove one.")
    return seeds


def _check_rising(ends: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("expected [low, high], with low below high.")
    return ends


MayBeBlank = BeforeValidator(lambda value: {} if value is None else value)
Block = Annotated[dict[str, Any], MayBeBlank]
Names = Annotated[tuple[str, ...], OneOrMany]
Seeds = Annotated[
    tuple[Natural, ...], OneOrMany, Field(min_length=1), AfterValidator(_check_distinct)
]
Range = AfterValidator(_check_rising)


class Domain(Settings):
    """The range that tuning draws one setting from. The kinds have Ray Tune's names."""

    choice: Annotated[tuple[Any, ...], Field(min_length=1)] | None = None
    """Draw one of these values."""
    uniform: Annotated[tuple[Number, ...], Range] | None = None
    """Draw a number uniformly from `[low, high]`."""
    loguniform: Annotated[tuple[Positive, ...], Range] | None = None
    """Draw a number from `[low, high]`, uniformly on a logarithmic scale."""
    randint: Annotated[tuple[Integer, ...], Range] | None = None
    """Draw a whole number from `[low, high]`, including low but not high."""

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}.")
        return self


class StudyTask(Settings):
    """One task of a study: an environment, its objectives, and how fronts on it are measured."""

    config: Block
    """The config of the task's runs. It must have `env` and `mainlands`."""
    mainland: str | None = None
    """The mainland whose front is scored. It may be left out when there is only one."""
    env_steps: Count | None = None
    """The budget of world steps for each run of this task. By default it is the study's."""
    reference_point: dict[str, Number] | None = None
    """The point from which hypervolume is measured, as a value for each objective. By default it
    is the mainland's, or else it is derived from random play."""
    true_front: dict[str, Annotated[tuple[Number, ...], OneOrMany, Field(min_length=1)]] | None = (
        None
    )
    """The best possible front, if it is known, as a list of values for each objective."""
    true_hypervolume: Positive | None = None
    """The greatest possible hypervolume from the reference point, if it is known."""
    algorithms: dict[str, Block] = Field(default_factory=dict)
    """Config that applies to one algorithm on this task only, by the algorithm's name."""


class StudyAlgorithm(Settings):
    """One of the algorithms that a study compares."""

    algorithm: Algorithm | None = None
    """The algorithm to run, as a name or as `{name: …, params: {…}}`. By default it is the name of
    this entry."""
    config: Block = Field(default_factory=dict)
    """Config that applies to this algorithm on every task."""
    search: dict[str, Domain] = Field(default_factory=dict)
    """The settings that tuning varies, by dotted key, each with the range it is drawn from."""


class StudySetting(Settings):
    """A variant of the config, such as an ablation, that runs beside the default."""

    config: Block = Field(default_factory=dict)
    """The config values that this variant changes."""
    algorithms: Names = ()
    """The algorithms that run with this variant. By default all do."""
    tasks: Names = ()
    """The tasks on which this variant runs. By default it runs on all."""


class Tuning(Settings):
    """A random search over hyper-parameters, which runs before the reported runs."""

    seeds: Seeds
    """The seeds on which each trial is trained. None of them may be a reported seed."""
    trials: Annotated[Count, Field(ge=2)]
    """The number of trials for each algorithm on each task. The first trial is the config as it
    is written."""
    env_steps: Count | None = None
    """The budget of world steps for each run of a trial. By default it is the task's."""
    search_seed: Natural = 0
    """The seed of the random search. Another value draws other trials."""


class StudyRay(Settings):
    """Where a study's runs are trained."""

    address: Annotated[str, Field(min_length=1)] = "local"
    """`local` starts a private Ray, and `inline` uses no Ray. Anything else is the address of a
    running cluster."""
    parallel_runs: Count | None = None
    """The most runs that train at once. By default it is as many as the cores allow."""


class StudyConfig(Settings):
    """Everything that a study file can set."""

    name: Name
    """The name of the study's folder in `log_dir`. By default it is the study file's name."""
    log_dir: Annotated[str, Field(min_length=1)] = "experiments"
    """The folder that holds the study's folder."""
    env_steps: Count | None = None
    """The budget of world steps for each run, unless its task sets its own."""
    seeds: Seeds
    """The seeds of the runs that are reported."""
    episodes: Count = 128
    """The number of episodes on which each team is scored."""
    curve_points: Count = 20
    """The number of evenly spaced points on each learning curve."""
    ray: StudyRay = StudyRay()
    """Where the runs are trained, and how many at once."""
    config: Block = Field(default_factory=dict)
    """Config that applies to every run."""
    tasks: Annotated[dict[Name, StudyTask], Field(min_length=1)]
    """The tasks to train on, by name."""
    algorithms: Annotated[dict[Name, Annotated[StudyAlgorithm, MayBeBlank]], Field(min_length=1)]
    """The algorithms to compare, by name."""
    settings: dict[Name, Annotated[StudySetting, MayBeBlank]] = Field(default_factory=dict)
    """Variants that run beside `default`, such as ablations, by name."""
    tuning: Tuning | None = None
    """A search over hyper-parameters to run before the reported runs. By default there is none."""

    def list_settings(self, task: str, algorithm: str) -> list[str]:
        """Return the names of the settings, `default` too, that apply to this task and
        algorithm."""
        return [
            name
            for name, setting in ({DEFAULT_SETTING: StudySetting()} | self.settings).items()
            if task in (setting.tasks or [task])
            and algorithm in (setting.algorithms or [algorithm])
        ]


def read_study(file: str | PathLike[str], overrides: Iterable[str]) -> tuple[StudyConfig, Node]:
    """Read and check a study file, after applying the `key=value` overrides.

    Return the study, and the YAML tree that records where each of its values was written.
    """
    tree = written = _lists_to_blocks(read_tree(file), {})
    for override in overrides:
        tree = _lists_to_blocks(apply_overrides(tree, [override]), tree.value)
    if "env" in tree.value and "tasks" not in tree.value:
        raise InputError(f"{file}: this is one run's config, not a study. Use `algatross train`.")
    tree = replace(tree, value={"name": Node(Path(file).stem, str(file)), **tree.value})
    with locate_errors(tree):
        study = validate(StudyConfig, tree)
        # The file may still mention a task or an algorithm that --set has left out.
        known = {
            key: {**_get_entries(written.value, key), **getattr(study, key)}
            for key in _NAMED_BLOCKS
        }
        _check_names(study, known["tasks"], known["algorithms"])
        _check_coverage(study)
        _check_tuning(study)
    return study, tree


def _get_entries(top: dict[str, Node], key: str) -> dict[str, Node]:
    """Return the entries of the top-level block `key`, or none if it is not a block."""
    return top[key].value if key in top and isinstance(top[key].value, dict) else {}


def _lists_to_blocks(tree: Node, before: dict[str, Node]) -> Node:
    """Turn lists of names, such as `algorithms: [a, b]`, into blocks.

    `before` holds the top-level values from before the latest override. A list that replaces one
    of those blocks picks entries from it.
    """
    top = dict(tree.value)
    for key in _NAMED_BLOCKS:
        if key not in top or not isinstance(top[key].value, list | str):
            continue
        node, entries, picked = top[key], _get_entries(before, key), {}
        for item in node.value if isinstance(node.value, list) else [node]:
            if item.text is None:
                raise InputError(f"{item.origin}: {key}: expected `name: {{…}}` lines, with no -.")
            if key != "algorithms" and item.text not in (*entries, DEFAULT_SETTING):
                raise InputError(
                    f"{item.origin}: {key}: {describe_unknown(key[:-1], item.text, entries)}"
                )
            picked[item.text] = entries.get(item.text, Node({}, item.origin))
        top[key] = replace(node, value=picked)
    return replace(tree, value=top)


def _check_names(study: StudyConfig, tasks: Collection[str], algorithms: Collection[str]) -> None:
    """Refuse names that would share a folder, and mentions of unknown tasks or algorithms."""
    for key in _NAMED_BLOCKS:
        seen = {DEFAULT_SETTING: DEFAULT_SETTING} if key == "settings" else {}
        for name in getattr(study, key):
            first = seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
            if first != name:
                message = f"this name is too like '{first}': they would share a folder. Rename one."
                raise ConfigError(message, (key, name))
    for name, task in study.tasks.items():
        for algorithm in task.algorithms:
            _check_known(
                "algorithm", algorithm, algorithms, ("tasks", name, "algorithms", algorithm)
            )
    for name, setting in study.settings.items():
        for algorithm in setting.algorithms:
            _check_known("algorithm", algorithm, algorithms, ("settings", name, "algorithms"))
        for task_name in setting.tasks:
            _check_known("task", task_name, tasks, ("settings", name, "tasks"))


def _check_known(what: str, name: str, known: Collection[str], key: Key) -> None:
    if name not in known:
        raise ConfigError(describe_unknown(what, name, known), key)


def _check_coverage(study: StudyConfig) -> None:
    """Refuse a task that has no budget, or on which nothing would run."""
    for name, task in study.tasks.items():
        if not (task.env_steps or study.env_steps):
            raise ConfigError(
                "it has no budget. Add `env_steps` here or at the top level.", ("tasks", name)
            )
        if not any(study.list_settings(name, each) for each in study.algorithms):
            raise ConfigError("no setting is for this task. Widen one.", ("tasks", name))


def _check_tuning(study: StudyConfig) -> None:
    """Refuse tuning that leaves out an algorithm, or that uses a reported seed."""
    for name, algorithm in study.algorithms.items():
        if study.tuning and not algorithm.search:
            raise ConfigError(
                "every algorithm gets the same number of trials, so this one needs a `search` too.",
                ("algorithms", name),
            )
    if study.tuning and (both := sorted({*study.seeds} & {*study.tuning.seeds})):
        raise ConfigError(
            f"{both[0]} is also a reported seed, which tuning must never see. Choose another.",
            ("tuning", "seeds"),
        )
