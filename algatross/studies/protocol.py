"""Scores teams on their task's own episodes and opponents, whichever method trained them."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.config.schema import Config
from algatross.core.seeding import derive
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import VecEnvCache
from algatross.environments.sources import EnvSources
from algatross.evaluation import validation
from algatross.evaluation.make_up import list_absent, resolve_composition
from algatross.evaluation.rare_infos import find_rare_infos
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.pareto.constraints import measure_violations
from algatross.policies.front import Front, stack_bounds
from algatross.policies.mixture import Opponent
from algatross.policies.teams import Teams
from algatross.runs.external_teams import load_external_teams
from algatross.runs.trust import list_code

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class EvalProtocol:
    """How the teams of one task are scored. It is plain data, which can go to any process."""

    env: EnvConfig
    plugins: tuple[str, ...]
    seats: tuple[int, ...]
    """The indices of the agents that the scored team plays."""
    agents: tuple[str, ...]
    """The names of those agents."""
    opponents: Mapping[int, Opponent]
    """What plays each of the other agents, by its index."""
    objective_specs: tuple[validation.ObjectiveSpec, ...]
    episodes: int
    conditions: int
    """A hash of the seats, opponents, objectives and number of episodes."""
    purpose: str = "report"
    """`report` or `tuning`. Each has its own episodes, and no run trains on any of them."""
    constraint_specs: tuple[validation.ObjectiveSpec, ...] = ()
    bounds: Scores = field(default_factory=lambda: np.zeros((2, 0)))
    infeasible_scores: Scores | None = None
    """The scores that count for a team that violates a constraint, which add no hypervolume."""
    absent: tuple[int, ...] = ()
    """With `composition`, the agents that are left out of a team that has no make-up of its own."""


def build_protocol(config: Config, mainland: str, episodes: int) -> EvalProtocol:
    """Return the protocol that scores a mainland's team, or raise ConfigError for `config`."""
    registry.load_plugins(config.plugins)
    own, key = config.mainlands[mainland], ("mainlands", mainland)
    env, source = config.get_env(key), EnvSources(config).open(key)
    utilities = [
        x.utility or name for name, x in [*own.objectives.items(), *own.constraints.items()]
    ]
    infos = [name for name in utilities if name.startswith("info.")]
    if rare := find_rare_infos(env, source, infos, config.plugins):
        env = env.model_copy(update={"info_keys": (*env.info_keys, *rare)})
        source = open_environment(env, config.plugins)
    spec, external_teams = source.spec, load_external_teams(config, None, list_code(config))
    types = validation.find_team_types(spec, own.team, (*key, "team"))
    seats = tuple(sorted(a for kind in types for a in spec.types[kind]))
    objective_specs = validation.resolve_objectives(
        spec, own.objectives, seats, (*key, "objectives")
    )
    everyone = validation.resolve_eval_references(spec, config, mainland, external_teams)
    others = {a: each for a, each in everyone.items() if a not in seats}
    labels = [each.label for each in others.values()]
    constraints = [(name, each.model_dump()) for name, each in own.constraints.items()]
    return EvalProtocol(
        env,
        config.plugins,
        seats,
        tuple(slot.agent for slot in validation.make_slots(spec, seats)),
        validation.resolve_opponents(others, external_teams),
        objective_specs,
        episodes,
        derive(
            seats, labels, [each.describe() for each in objective_specs], episodes, *constraints
        ),
        constraint_specs=validation.resolve_constraints(spec, own, seats, key),
        bounds=stack_bounds(own.constraints),
        absent=list_absent(resolve_composition(source, config, mainland), seats),
    )


class Scorer:
    """Scores one run's fronts. A team that stays from one front to the next is played once."""

    def __init__(self, protocol: EvalProtocol) -> None:
        self._protocol, seed = protocol, derive("study", protocol.purpose)
        source = open_environment(protocol.env, protocol.plugins, needs_state=False)
        self.envs = VecEnvCache(source, torch.device("cpu"))
        rollout = RolloutSpec(
            protocol.seats, protocol.opponents, protocol.episodes, seed, absent=protocol.absent
        )
        self.task = EvalTask(rollout, protocol.objective_specs + protocol.constraint_specs)
        self._known: dict[bytes, Scores] = {}

    def score(self, front: Front) -> Scores:
        """Return the (teams, objectives) mean scores of a front.

        If its teams have members for other agents than the protocol's, the protocol's opponents
        play those agents instead.
        """
        agents = [slot.agent for slot in front.slots]
        kept = [agents.index(agent) for agent in self._protocol.agents]
        front = front.keep_slots(kept)
        names = _hash_teams(front.teams)
        if new := [row for row, name in enumerate(names) if name not in self._known]:
            task = replace(self.task, teams=front.only(new).policy_pool)
            count = len(self._protocol.objective_specs)
            means, constrained = np.split(task.run(self.envs).means, [count], 1)
            is_infeasible = measure_violations(constrained, self._protocol.bounds).any(1)
            means[is_infeasible] = self._protocol.infeasible_scores
            self._known |= zip([names[row] for row in new], means, strict=True)
        return np.array([self._known[name] for name in names])

    def close(self) -> None:
        """Close the environment."""
        self.envs.close()


def score_random_play(protocol: EvalProtocol) -> Scores:
    """Return the (episodes, objectives) scores of a team that acts at random."""
    with closing(Scorer(protocol)) as scorer:
        return scorer.task.run(scorer.envs).episodes[0, :, : len(protocol.objective_specs)]


def _hash_teams(teams: Teams) -> list[bytes]:
    """Hash each team's weights. A single-team learner's team keeps its id while it learns."""
    return [teams.compute_digest(row) for row in range(len(teams))]
