"""Maps agents to policies, gives those to a learner, and checks that it can train them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from algatross.algorithms.learners.assignment import Assignment, PolicyPlan
from algatross.algorithms.learners.base import Learner, action_kind
from algatross.config import registry
from algatross.config.base import make_safe_name
from algatross.config.evolution import Algorithm
from algatross.config.learning import LearnerConfig, PolicyConfig
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, Key
from algatross.core.spaces import space_to_json
from algatross.core.spec import EnvSpec
from algatross.evaluation import validation
from algatross.policies.front import PolicySource
from algatross.policies.stacked import CPU, stacked_policy
from algatross.policies.teams import PolicySpec

_LEARNER_ARGUMENTS = 4  # They are the assignment, the spec, the device and the population.
Locate = Callable[..., Key]
"""Maps a setting's path, such as ("policy", "share"), to the key under which it was written."""


def find_learner(name: str, key: Key = ("algorithm",)) -> type[Learner]:
    """Return the learner that `name` stands for, or raise ConfigError at `key`."""
    return registry.find_class("algorithm", name, Learner, key)


def find_population_learner(name: str, key: Key) -> type[Learner]:
    """Return the learner `name`, if it can train a population on an island or in a sweep."""
    cls = find_learner(name, key)
    if cls.replay is not Learner.replay:
        raise ConfigError(
            f"this must be on-policy, since many copies train briefly, and {name} keeps a replay "
            "buffer. Use ippo, mappo, happo, hatrpo, haa2c, or a learner with no replay.",
            key,
        )
    try:
        inspect.signature(cls).bind_partial(*range(_LEARNER_ARGUMENTS))
    except TypeError:
        message = f"many copies train at once, so {name} must take `population` after `device`."
        raise ConfigError(message, key) from None
    return cls


def make_learner(
    assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
) -> Learner:
    """Construct the learner of an assignment, with its parameters."""
    # A learner that only ever trains one team need not take the population.
    arguments: tuple[Any, ...] = (assignment, spec, device, *[population] * (population > 1))
    return find_learner(assignment.algorithm)(*arguments, **assignment.params)


def resolve_teams(config: Config, spec: EnvSpec) -> tuple[tuple[int, ...], ...]:
    """Return the agents of each team. Those that no team names make one more."""
    teams: list[tuple[int, ...]] = []
    # The task's own names may have gone into groups or other types.
    own = [[n for n in team if n in spec.families or n in spec.index] for team in spec.teams]
    for number, names in enumerate(config.teams or filter(None, own)):
        key = ("teams", number)
        team = sorted({a for name in names for a in validation.find_agents(spec, name, key)})
        if twice := [a for a in team if any(a in other for other in teams)]:
            raise ConfigError(f"'{spec.agents[twice[0]]}' is in two teams. Keep it in one.", key)
        teams.append(tuple(team))
    rest = tuple(a for a in range(len(spec.agents)) if not any(a in team for team in teams))
    return (*teams, rest) if rest else tuple(teams)


def group_by_policy(
    spec: EnvSpec, agents: Sequence[int], share: str, taken: Sequence[str], key: Key
) -> dict[str, tuple[int, ...]]:
    """Return the agents of each policy, as `share` says. No name is one of those `taken`."""
    groups: dict[str, tuple[int, ...]] = {}
    for a in agents:
        name = {"none": str(spec.agents[a]), "type": validation.get_type(spec, a), "all": "shared"}[
            share
        ]
        groups[name] = (*groups.get(name, ()), a)
        first = groups[name][0]
        for spaces in (spec.observation_spaces, spec.action_spaces):
            if space_to_json(spaces[a]) != space_to_json(spaces[first]):
                raise ConfigError(
                    f"'{spec.agents[first]}' has {spaces[first]} and '{spec.agents[a]}' has "
                    f"{spaces[a]}, so they cannot share a network. Use type or none.",
                    key,
                )
    named: dict[str, tuple[int, ...]] = {}
    for name, group in groups.items():  # An agent's name may hold anything, and names a folder.
        named[make_safe_name(name, [*taken, *named], 50)] = group
    return named


def assign(
    algorithm: Algorithm,
    groups: Mapping[str, tuple[int, ...]],
    spec: EnvSpec,
    policy: PolicyConfig,
    learner: LearnerConfig,
    teams: tuple[tuple[int, ...], ...],
    team_reward: str | None,
    seed: int,
    key: Locate,
) -> Assignment:
    """Return an assignment with one policy for each of `groups`, if `algorithm` can train it."""
    cls = find_learner(algorithm.name, key("algorithm"))
    params = _check_learner_params(cls, algorithm, key("algorithm", "params"))
    agents = [a for group in groups.values() for a in group]
    for a in agents:
        if (kind := action_kind(spec.action_codecs[a])) not in cls.actions:
            raise ConfigError(
                f"{algorithm} needs {' or '.join(cls.actions)} actions, but those of "
                f"'{spec.agents[a]}' are {kind}. {suggest_algorithms(spec, agents)}",
                key("algorithm"),
            )
    try:
        policies = tuple(
            _plan_policy(cls, name, group, spec, policy) for name, group in groups.items()
        )
        pooling = team_reward or cls.team_reward
        assignment = Assignment(
            algorithm.name, policy, learner, policies, teams, pooling, seed, params
        )
        cls.check(assignment, spec)
    except ConfigError as error:
        path = ("policy", *error.key) if error.key[:1] in (("actor",), ("critic",)) else error.key
        raise ConfigError(str(error), key(*path)) from error
    if not registry.is_built_in("algorithm", algorithm.name):  # It may refuse its parameters.
        registry.construct(cls, params, key("algorithm"), assignment, spec, CPU)
    return assignment


def _check_learner_params(cls: type[Learner], algorithm: Algorithm, key: Key) -> dict[str, Any]:
    parameters = list(inspect.signature(cls).parameters.values())[:_LEARNER_ARGUMENTS]
    supplied = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    return registry.check_params(cls, algorithm.params, key, supplied)


def suggest_algorithms(spec: EnvSpec, agents: Sequence[int]) -> str:
    """Return a sentence that lists the built-in algorithms which can train these agents."""
    kinds = {action_kind(spec.action_codecs[a]) for a in agents}
    names = [n for n in registry.BUILT_IN["algorithm"] if kinds <= set(find_learner(n).actions)]
    codecs = [spec.action_codecs[a] for a in agents]
    if not all(np.isfinite([codec.low, codec.high]).all() for codec in codecs):
        names = [name for name in names if find_learner(name).head == "plain"]  # Others squash.
    return f"Algorithms that fit: moaim, {', '.join(names)}."


def _plan_policy(
    cls: type[Learner], name: str, agents: tuple[int, ...], spec: EnvSpec, config: PolicyConfig
) -> PolicyPlan:
    spaces = spec.observation_spaces[agents[0]], spec.action_spaces[agents[0]]
    described = PolicySpec.of(*spaces, config, "both" if cls.local_critic else "actor", cls.head)
    policy = stacked_policy(described)
    if policy.actor.state_size and not cls.recurrent:
        raise ConfigError(
            "this algorithm learns from single steps, so its actor cannot be recurrent. Use mlp, "
            "or an on-policy algorithm.",
            ("actor",),
        )
    return PolicyPlan(
        PolicySource(name, described, policy.layout), agents, validation.get_type(spec, agents[0])
    )
