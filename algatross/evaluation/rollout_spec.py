"""Says who plays whom in which episodes, and places them in a batch of worlds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
from algatross.policies.mixture import Mixture, Opponent, Player
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Flags, Integers, PolicyPool

# Each pool of opponents supplies the most teams, up to this, that divide the episodes evenly.
_MAX_DRAWS = 8
_LANES = 16
"""A CPU takes as long to act in fewer worlds with one network as in this many."""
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
    absent: Sequence[int] = ()
    """Agents that take no part, unless `make_ups` or the team that plays them says otherwise."""
    make_ups: Flags | None = None
    """(P, E, seats) flags for the seats that take part. Either of P and E may be 1."""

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

    def choose_agents(self, envs: VecEnvCache, population: int) -> Tensor | None:
        """Return (A, P · E) flags for the agents that take part, or None if all do."""
        flags = np.ones((len(envs.spec.agents), population, self.episodes), bool)
        flags[list(self.absent)] = False
        for a, opponent in self.opponents.items():
            if (present := self.draw_presence(envs.spec, opponent, a)) is not None:
                flags[a] = present
        if self.make_ups is not None:
            flags[list(self.seats)] = self.make_ups.transpose(2, 0, 1)
        if flags.all():
            return None
        chosen = torch.zeros(flags.size, dtype=torch.bool, device=envs.device)
        chosen[self.assign_cells(envs, population)] = torch.tensor(flags, device=envs.device)
        return chosen.view(len(flags), -1)

    def draw_presence(self, spec: EnvSpec, player: Opponent, agent: int) -> Flags | None:
        """Return in which of the E episodes a pool's team fields `agent`, if it has make-ups."""
        pools = {
            number: (each, each.teams.present)
            for number, each in enumerate(
                player.players if isinstance(player, Mixture) else [player]
            )
            if isinstance(each, PolicyPool) and each.teams.present is not None
        }
        if not pools:
            return None
        agent_type = next(name for name, agents in spec.types.items() if agent in agents)
        ranks = [spec.types[agent_type].index(agent)]
        if not isinstance(player, Mixture):
            drawn = self._draw_members(spec, pools[0][0], agent_type, ranks)
            return pools[0][1][drawn].repeat(self.episodes // self._draws)
        flags, (players, rows) = np.ones(self.episodes, bool), player.draw(self.episodes, self.seed)
        for number, (pool, present) in pools.items():
            (slot,) = _find_slots(spec, pool, agent_type, ranks)
            flags[players == number] = present[rows[players == number], slot]
        return flags

    @property
    def _draws(self) -> int:
        draws = max(n for n in range(1, _MAX_DRAWS + 1) if self.episodes % n == 0)
        return self.episodes if draws == 1 else draws  # The number of episodes is prime.

    def make_opponents(self, envs: VecEnvCache, population: int) -> list[Controller]:
        """Return controllers for every agent that `opponents` names."""
        spec, cells, given = envs.spec, self.assign_cells(envs, population), self.opponents
        controllers: list[Controller] = []
        for agent_type, positions in spec.types.items():
            for opponent in {id(given[a]): given[a] for a in positions if a in given}.values():
                agents = [a for a in positions if given.get(a) is opponent]
                own, ranks = cells[agents], [positions.index(a) for a in agents]
                if isinstance(opponent, Mixture):
                    controllers += self._make_mixed(envs, opponent, agent_type, ranks, own)
                elif isinstance(opponent, PolicyPool):
                    drawn = self._draw_members(spec, opponent, agent_type, ranks)
                    by_draw = own.unflatten(2, (self._draws, -1)).transpose(1, 2).flatten(0, 1)
                    controllers += _make_networks(opponent, *drawn, by_draw.flatten(1))
                else:
                    controllers.append(_make_built_in(envs, opponent, agent_type, own))
        return controllers

    def _make_mixed(
        self, envs: VecEnvCache, mixture: Mixture, agent_type: str, ranks: list[int], cells: Tensor
    ) -> Iterator[Controller]:
        """Yield the controllers of a mixture, for the (agents, P, E) `cells` of one type."""
        players, rows = mixture.draw(self.episodes, self.seed)
        for number in np.unique(players):
            player, episodes = mixture.players[number], np.flatnonzero(players == number)
            if not isinstance(player, PolicyPool):
                yield _make_built_in(envs, player, agent_type, cells[..., episodes.tolist()])
                continue
            teams, groups = _group_episodes(episodes, rows[episodes], cells.shape[1])
            slots = np.repeat(_find_slots(envs.spec, player, agent_type, ranks), len(teams))
            own = cells[..., torch.tensor(groups, device=cells.device)].transpose(1, 2)
            own = own.flatten(0, 1).flatten(1)
            yield from _make_networks(player, np.tile(teams, len(ranks)), slots, own)

    def play(
        self,
        envs: VecEnvCache,
        pool: PolicyPool | None,
        utilities: Sequence[str],
        keep: Tensor | None = None,
        watch: Callable[[BatchedEnv], None] | None = None,
    ) -> Iterator[tuple[int, Rollout, Tensor]]:
        """Have each team of `pool` play every episode greedily, in blocks that fit a batch.

        With no pool there is one team, which plays at random unless `opponents` covers its seats.
        For each block this yields its number of teams, followed by the result of
        `RolloutCollector.run_episodes`, which explains `keep` and `watch`. The blocks do not depend
        on which processes play them.
        """
        if pool is None:
            players: dict[int, Opponent] = {**dict.fromkeys(self.seats, "random"), **self.opponents}
            yield replace(self, opponents=players)._play_block(envs, None, utilities, keep, watch)
            return
        total, limit = len(pool.teams), envs.source.max_worlds
        fit = max(1, (limit or _BATCH_SIZE[envs.device.type]) // self.episodes)
        width = -(-total // -(-total // fit))
        blocks = [replace(pool, teams=pool.teams[n : n + width]) for n in range(0, total, width)]
        # Helpers can also share the worlds of one block, which they do if those are more.
        if envs.scoring and len(blocks) > (limit or 1) and not watch:
            jobs = [(self, envs, block, utilities, keep) for block in blocks]
            yield from envs.scoring.map(RolloutSpec._play_block, jobs, width * self.episodes)
        else:
            yield from (self._play_block(envs, block, utilities, keep, watch) for block in blocks)

    def _play_block(
        self,
        envs: VecEnvCache,
        pool: PolicyPool | None,
        utilities: Sequence[str],
        keep: Tensor | None,
        watch: Callable[[BatchedEnv], None] | None = None,
    ) -> tuple[int, Rollout, Tensor]:
        spec, size = self, len(pool.teams) if pool else 1
        controllers = self.make_opponents(envs, size)
        if pool:
            cells = self.assign_cells(envs, size)[list(self.seats)].transpose(0, 1)
            rows, slots = np.divmod(np.arange(size * len(self.seats)), len(self.seats))
            controllers += _make_networks(pool, rows, slots, cells.flatten(0, 1))
            if pool.teams.present is not None:
                spec = replace(self, make_ups=pool.teams.present[:, None])
        env, chosen = envs.batch(size * self.episodes), spec.choose_agents(envs, size)
        collector = RolloutCollector(env, controllers, self.seed, utilities, self.episodes, chosen)
        return size, *collector.run_episodes(keep, watch)

    def _draw_members(
        self, spec: EnvSpec, pool: PolicyPool, agent_type: str, ranks: Sequence[int]
    ) -> tuple[Integers, Integers]:
        """Return a team and a slot for each agent and draw. Every type takes the same teams."""
        draws = self._draws
        drawn = np.resize(generator(self.seed, "draws").permutation(len(pool.teams)), draws)
        slots = _find_slots(spec, pool, agent_type, ranks)
        rows = [np.roll(drawn, rank // pool.types.count(agent_type)) for rank in ranks]
        return np.concatenate(rows), np.repeat(slots, draws)


def _find_slots(
    spec: EnvSpec, pool: PolicyPool, agent_type: str, ranks: Sequence[int]
) -> list[int]:
    """Return the slot of the pool that plays each agent, given by its place within its type."""
    slots = [slot for slot, each in enumerate(pool.types) if each == agent_type]
    if not slots:
        raise ValueError(f"A pool of {list(pool.types)} cannot play a '{agent_type}'.")
    by_agent = {pool.agents[slot]: slot for slot in slots if pool.agents}
    return [
        by_agent.get(spec.agents[spec.types[agent_type][rank]], slots[rank % len(slots)])
        for rank in ranks
    ]


def _group_episodes(
    episodes: Integers, teams: Integers, population: int
) -> tuple[Integers, Integers]:
    """Return the teams of K groups of equal size, and the (K, size) episodes of those groups.

    A team's last group is filled up with repeats, in which it chooses the same actions again.
    """
    distinct, counts = np.unique(teams, return_counts=True)
    size = min(max(-(-len(teams) // len(distinct)), _LANES // population), counts.max())
    needed = -(-counts // size)
    groups = [
        np.resize(episodes[teams == team], (count, size))
        for team, count in zip(distinct, needed, strict=True)
    ]
    return distinct.repeat(needed), np.concatenate(groups)


def _make_built_in(envs: VecEnvCache, name: Player, agent_type: str, cells: Tensor) -> Controller:
    if name == "scripted":
        return ScriptedController(cells.reshape(1, -1))
    codec = envs.spec.action_codecs[envs.spec.types[agent_type][0]]
    return RandomController(ActionHead(codec, envs.device), cells.reshape(1, -1))


def _make_networks(
    pool: PolicyPool, teams: Integers, slots: Integers, cells: Tensor
) -> list[Controller]:
    """Return one controller for each architecture among K members. Absent ones get none."""
    controllers: list[Controller] = []
    policies, source_ids = pool.policies, pool.teams.source_ids[teams, slots]
    present = (
        np.ones(len(teams), bool)
        if pool.teams.present is None
        else pool.teams.present[teams, slots]
    )
    for spec in dict.fromkeys(policies[each] for each in np.unique(source_ids[present])):
        rows = np.flatnonzero(np.array([each == spec for each in policies])[source_ids] & present)
        policy = stacked_policy(spec, cells.device)
        genomes = pool.teams.genomes[teams[rows], slots[rows], : policy.size]
        own = torch.tensor(genomes, device=cells.device)
        controllers.append(NetworkController(policy, own, cells[rows]))
    return controllers
