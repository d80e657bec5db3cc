"""Checks a study's tasks, and works out the reference point that each one's runs share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from algatross.config.goals import Objective
from algatross.config.loader import locate_errors, to_config
from algatross.config.schema import Config
from algatross.config.study import StudyConfig
from algatross.config.yaml_io import Node
from algatross.core.errors import ConfigError, Key, describe_unknown
from algatross.pareto.indicators import derive_reference_point, hypervolume
from algatross.studies.protocol import EvalProtocol, Scores, build_protocol, score_random_play


@dataclass(frozen=True)
class BenchmarkTask:
    """An entry of a study's `tasks`, checked against its environment. It has M objectives."""

    name: str
    config: Config
    """The task's config, before any algorithm or setting has changed it."""
    mainland: str
    """The mainland whose front is scored."""
    budget: int
    """The world steps that each run may take."""
    protocol: EvalProtocol
    signs: Scores
    """The (M,) directions: 1 for an objective that is maximised, and -1 for one minimised."""
    random_play: Scores
    """The (1, M) mean scores of random play. A run counts as this until its first epoch ends."""
    reference: Scores
    """The (M,) point from which hypervolume is measured."""
    true_front: Scores | None
    """The (points, M) best possible front, if it is known."""
    true_hypervolume: float | None

    @property
    def objectives(self) -> Mapping[str, Objective]:
        """The scored mainland's objectives, by name."""
        return self.config.mainlands[self.mainland].objectives


def make_task(study: StudyConfig, tree: Node, name: str, own: Node) -> BenchmarkTask:
    """Check the study's task `name`, and measure random play on it.

    `tree` is the study file as it was read, and `own` is the task's merged config.
    """
    given, key, config = study.tasks[name], ("tasks", name), to_config(own)
    with locate_errors(tree):
        mainland = _choose_mainland(config, given.mainland, key)
        objectives = config.mainlands[mainland].objectives
        corner = _order_by_objective(given.reference_point, objectives, (*key, "reference_point"))
        front = _order_by_objective(given.true_front, objectives, (*key, "true_front"))
        if front and len({len(column) for column in front}) > 1:
            message = "the lists have unequal lengths. Give each objective one value per point."
            raise ConfigError(message, (*key, "true_front"))
    with locate_errors(own):
        inherited = config.mainlands[mainland].reference_point
        corner = corner or _order_by_objective(
            inherited, objectives, ("mainlands", mainland, "reference_point")
        )
        protocol = build_protocol(config, mainland, study.episodes)

    signs = np.array([each.sign for each in objectives.values()], float)
    chance = score_random_play(protocol)
    reference = np.array(corner, float) if corner else derive_reference_point(chance, signs)
    true_front = np.array(front, float).T if front else None
    with locate_errors(tree):
        if given.true_hypervolume and not corner:
            message = "it needs the corner that it is measured from. Add a reference_point."
            raise ConfigError(message, (*key, "true_hypervolume"))
        volume = None if true_front is None else hypervolume(true_front, reference, signs)
        if volume == 0:
            message = (
                f"none of it beats the reference point {reference.tolist()} in every objective. "
                "Give a worse reference_point."
            )
            raise ConfigError(message, (*key, "true_front"))
    budget = given.env_steps or study.env_steps
    assert budget is not None
    return BenchmarkTask(
        name,
        config,
        mainland,
        budget,
        replace(protocol, infeasible_scores=reference),
        signs,
        chance.mean(0, keepdims=True),
        reference,
        true_front,
        given.true_hypervolume or volume,
    )


def make_tuning_task(task: BenchmarkTask, budget: int | None) -> BenchmarkTask:
    """Return the task with other episodes, so that tuning cannot overfit the reported ones."""
    protocol = replace(task.protocol, purpose="tuning")
    return replace(task, budget=budget or task.budget, protocol=protocol)


def _choose_mainland(config: Config, wanted: str | None, key: Key) -> str:
    names = list(config.mainlands)
    if not names:
        message = "it needs a mainland, whose objectives the study scores. Add `mainlands`."
        raise ConfigError(message, (*key, "config"))
    if wanted is None and len(names) > 1:
        message = f"it has several mainlands. Add `mainland`, with one of: {', '.join(names)}."
        raise ConfigError(message, key)
    if wanted is not None and wanted not in names:
        raise ConfigError(describe_unknown("mainland", wanted, names), (*key, "mainland"))
    return wanted or names[0]


def _order_by_objective(
    values: Mapping[str, Any] | None, objectives: Mapping[str, Objective], key: Key
) -> list[Any] | None:
    """Return `values` in the order of the objectives, which must each have exactly one."""
    if values is None:
        return None
    for name in values:
        if name not in objectives:
            raise ConfigError(describe_unknown("objective", name, objectives), (*key, name))
    if missing := [name for name in objectives if name not in values]:
        raise ConfigError(f"it needs every objective. Add {', '.join(missing)}.", key)
    return [values[name] for name in objectives]
