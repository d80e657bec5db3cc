"""A study file: its schema, and how it is read."""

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
from algatross.config.loader import locate_errors, read_tree, validate, with_overrides
from algatross.config.yaml_io import Node
from algatross.core.errors import ConfigError, InputError, Key, unknown

DEFAULT_SETTING = "default"
_NAMED = ("tasks", "algorithms", "settings")


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if twice := [seed for seed in seeds if seeds.count(seed) > 1]:
        raise ValueError(f"{twice[0]} is given twice. Remove one.")
    return seeds


def _rising(ends: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError("expected [low, high], with low below high.")
    return ends


MayBeBlank = BeforeValidator(lambda value: {} if value is None else value)
Block = Annotated[dict[str, Any], MayBeBlank]
Names = Annotated[tuple[str, ...], OneOrMany]
Seeds = Annotated[tuple[Natural, ...], OneOrMany, Field(min_length=1), AfterValidator(_distinct)]
Range = AfterValidator(_rising)


class Domain(Settings):
    """Where one setting's values are drawn from. The names are Ray Tune's."""

    choice: Annotated[tuple[Any, ...], Field(min_length=1)] | None = None
    """One of these values."""
    uniform: Annotated[tuple[Number, ...], Range] | None = None
    """A number between two ends."""
    loguniform: Annotated[tuple[Positive, ...], Range] | None = None
    """The same, on a logarithmic scale."""
    randint: Annotated[tuple[Integer, ...], Range] | None = None
    """A whole number from the first end, and below the second."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError(f"give one of {', '.join(type(self).model_fields)}.")
        return self


class StudyTask(Settings):
    config: Block
    """A config with `env` and `mainlands`."""
    mainland: str | None = None
    """The mainland that is scored. It may be left out when there is one."""
    env_steps: Count | None = None
    """This task's own budget."""
    reference_point: dict[str, Number] | None = None
    """By objective. By default the mainland's, else one from random play."""
    true_front: dict[str, Annotated[tuple[Number, ...], OneOrMany, Field(min_length=1)]] | None = (
        None
    )
    """The best front there is: a list of values per objective."""
    true_hypervolume: Positive | None = None
    """The most there is, from the reference point."""
    algorithms: dict[str, Block] = Field(default_factory=dict)
    """Config for one algorithm on this task."""


class StudyAlgorithm(Settings):
    algorithm: Algorithm | None = None
    """By default the entry's name."""
    config: Block = Field(default_factory=dict)
    """Config for it on every task."""
    search: dict[str, Domain] = Field(default_factory=dict)
    """What tuning varies, by dotted key."""


class StudySetting(Settings):
    config: Block = Field(default_factory=dict)
    """What it changes."""
    algorithms: Names = ()
    """Those that it is for; by default all."""
    tasks: Names = ()
    """Those that it is for; by default all."""


class Tuning(Settings):
    seeds: Seeds
    """None of them may be a reported one."""
    trials: Annotated[Count, Field(ge=2)]
    """For each algorithm on each task. The first is the config as it is written."""
    env_steps: Count | None = None
    """A trial's budget; by default the task's."""
    search_seed: Natural = 0
    """Another value draws other trials."""


class StudyRay(Settings):
    address: Annotated[str, Field(min_length=1)] = "local"
    """`local`, `inline`, or a cluster's address."""
    parallel_runs: Count | None = None
    """The most runs at once; by default as many as the cores allow."""


class StudyConfig(Settings):
    """Everything that a study file can set."""

    name: Name
    """The study's folder in `log_dir`. By default the file's own name."""
    log_dir: Annotated[str, Field(min_length=1)] = "experiments"
    """The folder that holds it."""
    env_steps: Count | None = None
    """The budget of each run, unless its task has its own."""
    seeds: Seeds
    """The reported seeds."""
    episodes: Count = 128
    """Episodes that score each team."""
    curve_points: Count = 20
    """Evenly spaced points on each curve."""
    ray: StudyRay = StudyRay()
    """Placement."""
    config: Block = Field(default_factory=dict)
    """Config for every run."""
    tasks: Annotated[dict[Name, StudyTask], Field(min_length=1)]
    """By name."""
    algorithms: Annotated[dict[Name, Annotated[StudyAlgorithm, MayBeBlank]], Field(min_length=1)]
    """By name."""
    settings: dict[Name, Annotated[StudySetting, MayBeBlank]] = Field(default_factory=dict)
    """Variants that run beside `default`, such as ablations."""
    tuning: Tuning | None = None
    """A search over hyper-parameters, before the reported runs."""

    def settings_of(self, task: str, algorithm: str) -> list[str]:
        return [
            name
            for name, each in ({DEFAULT_SETTING: StudySetting()} | self.settings).items()
            if task in (each.tasks or [task]) and algorithm in (each.algorithms or [algorithm])
        ]


def read_study(file: str | PathLike[str], overrides: Iterable[str]) -> tuple[StudyConfig, Node]:
    """The checked study, and where each of its values was written."""
    tree = written = _with_blocks(read_tree(file), {})
    for override in overrides:
        tree = _with_blocks(with_overrides(tree, [override]), tree.value)
    if "env" in tree.value and "tasks" not in tree.value:
        raise InputError(f"{file}: this is one run's config, not a study. Use `algatross train`.")
    tree = replace(tree, value={"name": Node(Path(file).stem, str(file)), **tree.value})
    with locate_errors(tree):
        study = validate(StudyConfig, tree)
        # What --set has left out may still be mentioned.
        known = {key: {**_entries(written.value, key), **getattr(study, key)} for key in _NAMED}
        _check_names(study, known["tasks"], known["algorithms"])
        _check_coverage(study)
        _check_tuning(study)
    return study, tree


def _entries(top: dict[str, Node], key: str) -> dict[str, Node]:
    return top[key].value if key in top and isinstance(top[key].value, dict) else {}


def _with_blocks(tree: Node, before: dict[str, Node]) -> Node:
    """`algorithms: [a, b]` as a block. A list that replaces a block picks from it."""
    top = dict(tree.value)
    for key in _NAMED:
        if key not in top or not isinstance(top[key].value, list | str):
            continue
        node, entries, picked = top[key], _entries(before, key), {}
        for item in node.value if isinstance(node.value, list) else [node]:
            if item.text is None:
                raise InputError(f"{item.origin}: {key}: expected `name: {{…}}` lines, with no -.")
            if key != "algorithms" and item.text not in (*entries, DEFAULT_SETTING):
                raise InputError(f"{item.origin}: {key}: {unknown(key[:-1], item.text, entries)}")
            picked[item.text] = entries.get(item.text, Node({}, item.origin))
        top[key] = replace(node, value=picked)
    return replace(tree, value=top)


def _check_names(study: StudyConfig, tasks: Collection[str], algorithms: Collection[str]) -> None:
    for key in _NAMED:
        seen = {DEFAULT_SETTING: DEFAULT_SETTING} if key == "settings" else {}
        for name in getattr(study, key):
            first = seen.setdefault(unicodedata.normalize("NFC", name).casefold(), name)
            if first != name:
                message = f"this name is too like '{first}': they would share a folder. Rename one."
                raise ConfigError(message, (key, name))
    for name, task in study.tasks.items():
        for each in task.algorithms:
            _check_known("algorithm", each, algorithms, ("tasks", name, "algorithms", each))
    for name, setting in study.settings.items():
        for each in setting.algorithms:
            _check_known("algorithm", each, algorithms, ("settings", name, "algorithms"))
        for each in setting.tasks:
            _check_known("task", each, tasks, ("settings", name, "tasks"))


def _check_known(what: str, name: str, known: Collection[str], key: Key) -> None:
    if name not in known:
        raise ConfigError(unknown(what, name, known), key)


def _check_coverage(study: StudyConfig) -> None:
    for name, task in study.tasks.items():
        if not (task.env_steps or study.env_steps):
            raise ConfigError(
                "it has no budget. Add `env_steps` here or at the top level.", ("tasks", name)
            )
        if not any(study.settings_of(name, each) for each in study.algorithms):
            raise ConfigError("no setting is for this task. Widen one.", ("tasks", name))


def _check_tuning(study: StudyConfig) -> None:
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
