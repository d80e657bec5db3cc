"""How a study scores teams: on one task's episodes and opponents, whatever trained them."""

import hashlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from algatross.config import registry
from algatross.config.environment import EnvConfig
from algatross.config.schema import Config
from algatross.environments.catalogue import open_environment
from algatross.environments.runners import Worlds
from algatross.evaluation import rules
from algatross.evaluation.matches import Match, Side
from algatross.evaluation.objectives import score_teams
from algatross.experiments.rare_infos import rare_infos
from algatross.policies.teams import Teams
from algatross.runs.fronts import Front
from algatross.runs.guests import gather_guests
from algatross.runs.trust import code_in
from algatross.seeding import derive

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Yardstick:
    """Plain data, for any process."""

    env: EnvConfig
    plugins: tuple[str, ...]
    seats: tuple[int, ...]
    agents: tuple[str, ...]
    """The names of the seats."""
    opponents: Mapping[int, Side]
    measures: tuple[rules.Measure, ...]
    episodes: int
    conditions: int
    """A hash of all that the scores depend on, but for `purpose`."""
    purpose: str = "report"
    """Each purpose has its own episodes, and no run trains on any of them."""


def yardstick_of(config: Config, mainland: str, episodes: int) -> Yardstick:
    """Raises ConfigError, with a key of `config`."""
    registry.load_plugins(config.plugins)
    own, key = config.mainlands[mainland], ("mainlands", mainland)
    env, source = config.env, open_environment(config.env, config.plugins)
    utilities = [each.utility or name for name, each in own.objectives.items()]
    infos = [name for name in utilities if name.startswith("info.")]
    if rare := rare_infos(env, source, infos, config.plugins):
        env = env.model_copy(update={"info_keys": (*env.info_keys, *rare)})
        source = open_environment(env, config.plugins)
    spec, guests = source.spec, gather_guests(config, None, code_in(config))
    types = rules.team_types(spec, own.team, (*key, "team"))
    seats = tuple(sorted(a for kind in types for a in spec.types[kind]))
    measures = rules.measures_of(spec, own.objectives, seats, (*key, "objectives"))
    everyone = rules.eval_references(spec, config, mainland, guests)
    others = {a: each for a, each in everyone.items() if a not in seats}
    labels = [each.label for each in others.values()]
    return Yardstick(
        env,
        config.plugins,
        seats,
        tuple(slot.agent for slot in rules.slots_of(spec, seats)),
        rules.fixed_sides(others, guests),
        measures,
        episodes,
        derive(seats, labels, [vars(each) for each in measures], episodes),
    )


class Scorer:
    """Scores one run's fronts. A team that stays from one front to the next is played once."""

    def __init__(self, yardstick: Yardstick) -> None:
        self._yardstick = y = yardstick
        worlds = Worlds(open_environment(y.env, y.plugins), torch.device("cpu"))
        self.match = Match(worlds, y.seats, y.opponents, y.episodes, derive("study", y.purpose))
        self._known: dict[bytes, Scores] = {}

    def score(self, front: Front) -> Scores:
        """(teams, objectives). Members in other seats than the task's give way to its opponents."""
        agents = [slot.agent for slot in front.slots]
        kept = [agents.index(agent) for agent in self._yardstick.agents]
        teams = front.teams.members(kept)
        names = _fingerprints(teams)
        if new := [row for row, name in enumerate(names) if name not in self._known]:
            bench = replace(front, slots=[front.slots[s] for s in kept], teams=teams[new]).bench
            means = score_teams(self.match, bench, self._yardstick.measures).means
            self._known |= zip([names[row] for row in new], means, strict=True)
        return np.array([self._known[name] for name in names])

    def close(self) -> None:
        self.match.worlds.close()


def random_play(yardstick: Yardstick) -> Scores:
    """(episodes, objectives)"""
    with closing(Scorer(yardstick)) as scorer:
        return score_teams(scorer.match.at_random(), None, yardstick.measures).episodes[0]


def _fingerprints(teams: Teams) -> list[bytes]:
    """Ids will not do: a plain learner's team keeps its id while it changes."""
    return [
        hashlib.sha256(homes.tobytes() + genomes.tobytes()).digest()
        for homes, genomes in zip(teams.homes, teams.genomes, strict=True)
    ]
