"""Says who plays whom in which episodes, and places them in a batch of worlds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from algatross.core.controller import Controller
from algatross.core.protocol import BatchedEnv
from algatross.core.rollout import Rollout
from algatross.core.seeding import generator
from algatross.core.spec import EnvSpec
from algatross.environments.runners import RolloutCollector, VecEnvCache
from algatross.policies.controllers import NetworkController, RandomController, ScriptedController
from algatross.policies.distributions import ActionHead
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Floats, Integers, PolicyPool, PolicySpec

Opponent = Literal["random", "scripted"] | PolicyPool
# Each pool of opponents supplies the most teams, up to this, that divide the episodes evenly.
_MAX_DRAWS = 8
# A batch has this many worlds, unless the environment sets a limit. More overflow a CPU's cache.
_BATCH_SIZE = {"cpu": 1024, "cuda": 65536}


@dataclass(frozen=True)
class RolloutSpec:
    """A set of episodes and opponents that every member of a population meets alike.

    It is plain data, so it can be sent to another process. Each of the P teams or candidates of a
    population gets E worlds of its own: world b holds episode b mod E of member b div E.
    """

    seats: Sequence[int]
    """The indices of the agents that the population plays."""
    opponents: Mapping[int, Opponent]
    """Who plays each other agent, by that agent's index."""
    episodes: int
    """The number of episodes, E, that each member of the population plays."""
    seed: int
    """The episodes, the action noise and the draw of opponents all derive from this."""
    rotating: Sequence[int] = ()
    """Agents whose players change places from one episode to the next."""

    def assign_cells(self, envs: VecEnvCache, population: int) -> Tensor:
        """Return the (A, P, E) number of the cell in which each agent's player acts.

        A cell is one agent in one world, and is numbered agent · B + world, for B = P · E worlds.
        """
        count = len(envs.spec.agents) * population * self.episodes
        cells = torch.arange(count, device=envs.device).view(-1, population, self.episodes)
        if rotating := list(self.rotating):
            turn = torch.arange(len(rotating))[:, None, None] + torch.arange(self.episodes)
            turn = (turn % len(rotating)).to(cells.device).expand(-1, population, -1)
            cells[rotating] = cells[rotating].gather(0, turn)
        return cells

    def make_opponents(self, envs: VecEnvCache, population: int) -> list[Controller]:
        """Return controllers for every agent that `opponents` names."""
        spec, cells, given = envs.spec, self.assign_cells(envs, population), self.opponents
        draws = max(n for n in range(1, _MAX_DRAWS + 1) if self.episodes % n == 0)
        draws = self.episodes if draws == 1 else draws  # The number of episodes is prime.
        controllers: list[Controller] = []
        for agent_type, positions in spec.types.items():
            for opponent in {id(given[a]): given[a] for a in positions if a in given}.values():
                agents = [a for a in positions if given.get(a) is opponent]
                own = cells[agents]
                if isinstance(opponent, PolicyPool):
                    ranks = [positions.index(a) for a in agents]
                    drawn = self._draw_members(spec, opponent, agent_type, ranks, draws)
                    by_draw = own.unflatten(2, (draws, -1)).transpose(1, 2).flatten(0, 1).flatten(1)
                    teams = opponent.teams
                    controllers += _make_networks(
                        opponent.policies, teams.source_ids[drawn], teams.genomes[drawn], by_draw
                    )
                elif opponent == "scripted":
                    controllers.append(ScriptedController(own.view(1, -1)))
                else:
                    head = ActionHead(spec.action_codecs[agents[0]], envs.device)
                    controllers.append(RandomController(head, own.view(1, -1)))
        return controllers

    def play(
        self,
        envs: VecEnvCache,
        pool: PolicyPool | None,
        utilities: Sequence[str],
        keep: Tensor | None = None,
        watch: Callable[[BatchedEnv], None] | None = None,
    ) -> Iterator[tuple[int, Rollout, Tensor]]:
        """Have each team of `pool` play every episode greedily, in batches that fit.

        With no pool, one team plays at random. For each batch this yields the number of teams that
        count, followed by the result of `RolloutCollector.run_episodes`, which explains `keep` and
        `watch`.
        """
        spec = self
        if pool is None:
            spec = replace(
                self, opponents={**self.opponents, **dict.fromkeys(self.seats, "random")}
            )
        total = len(pool.teams) if pool else 1
        limit = envs.source.max_worlds
        fit = max(1, (limit or _BATCH_SIZE[envs.device.type]) // self.episodes)
        # Where worlds are costly to make, a short batch is padded rather than made in a new size.
        width = fit if limit and not watch else -(-total // -(-total // fit))
        for start in range(0, total, width):
            counted = min(width, total - start)
            size = width if limit else counted
            controllers = spec.make_opponents(envs, size)
            if pool:
                teams = pool.teams[np.minimum(np.arange(start, start + size), total - 1)]
                cells = (
                    self.assign_cells(envs, size)[list(self.seats)].transpose(0, 1).flatten(0, 1)
                )
                source_ids = teams.source_ids.ravel()
                genomes = teams.genomes.reshape(len(source_ids), -1)
                controllers += _make_networks(pool.policies, source_ids, genomes, cells)
            env = envs.batch(size * self.episodes)
            collector = RolloutCollector(env, controllers, self.seed, utilities, self.episodes)
            yield counted, *collector.run_episodes(keep, watch)

    def _draw_members(
        self, spec: EnvSpec, pool: PolicyPool, agent_type: str, ranks: Sequence[int], draws: int
    ) -> tuple[Integers, Integers]:
        """Return a team and a slot for each agent and draw. Every type takes the same teams."""
        drawn = np.resize(generator(self.seed, "draws").permutation(len(pool.teams)), draws)
        slots = [slot for slot, each in enumerate(pool.types) if each == agent_type]
        if not slots:
            raise ValueError(f"A pool of {list(pool.types)} cannot play a '{agent_type}'.")
        rows = [np.roll(drawn, rank // len(slots)) for rank in ranks]
        by_agent = {pool.agents[slot]: slot for slot in slots if pool.agents}
        chosen = [
            by_agent.get(spec.agents[spec.types[agent_type][rank]], slots[rank % len(slots)])
            for rank in ranks
        ]
        return np.concatenate(rows), np.repeat(chosen, draws)


def _make_networks(
    policies: Sequence[PolicySpec], source_ids: Integers, genomes: Floats, cells: Tensor
) -> list[Controller]:
    """Return one controller for each architecture among K genomes."""
    controllers: list[Controller] = []
    for spec in dict.fromkeys(policies[source_id] for source_id in np.unique(source_ids)):
        rows = np.flatnonzero(np.array([each == spec for each in policies])[source_ids])
        policy = stacked_policy(spec, cells.device)
        own = torch.tensor(genomes[rows, : policy.size], device=cells.device)
        controllers.append(NetworkController(policy, own, cells[rows]))
    return controllers
