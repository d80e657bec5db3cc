"""Seats teams and their opponents in a batch of worlds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from algatross.environments.protocol import BatchedEnv
from algatross.environments.runners import Playback, Rollout, Worlds
from algatross.policies.controllers import (
    Controller,
    NetworkController,
    RandomController,
    ScriptedController,
)
from algatross.policies.distributions import ActionHead
from algatross.policies.stacked import stacked_policy
from algatross.policies.teams import Bench, Floats, Integers, PolicySpec
from algatross.seeding import generator

Side = Literal["random", "scripted"] | Bench
# Teams drawn from each bench of opponents: the most, up to this, that divide the episodes.
_DRAWS = 8
# Worlds in a batch, if the environment sets no limit. On a CPU, more would spill out of the cache.
_WAVE = {"cpu": 1024, "cuda": 65536}


@dataclass(frozen=True)
class Match:
    """The same `episodes` against the same opponents, for any number of *lanes*.

    A lane is one team's or one candidate's worlds. World b is episode b mod E of lane b div E.
    """

    worlds: Worlds
    seats: Sequence[int]
    """The agents that the lanes play."""
    others: Mapping[int, Side]
    """Who plays each other agent."""
    episodes: int
    key: int
    """From the tape."""

    def cells(self, lanes: int) -> Tensor:
        """(A, lanes, E): the number of each cell."""
        count = len(self.worlds.spec.agents) * lanes * self.episodes
        return torch.arange(count, device=self.worlds.device).view(-1, lanes, self.episodes)

    def opponents(self, lanes: int) -> list[Controller]:
        spec, cells = self.worlds.spec, self.cells(lanes)
        draws = max(n for n in range(1, _DRAWS + 1) if self.episodes % n == 0)
        draws = self.episodes if draws == 1 else draws  # A prime number of episodes.
        controllers: list[Controller] = []
        for name, positions in spec.types.items():
            sides = {id(self.others[a]): self.others[a] for a in positions if a in self.others}
            for side in sides.values():
                agents = [a for a in positions if self.others.get(a) is side]
                own = cells[agents]
                if side == "scripted":
                    controllers.append(ScriptedController(own.view(1, -1)))
                elif side == "random":
                    head = ActionHead(spec.action_codecs[agents[0]], self.worlds.device)
                    controllers.append(RandomController(head, own.view(1, -1)))
                else:
                    assert isinstance(side, Bench)
                    rows, slots = self._draw(
                        side, name, [positions.index(a) for a in agents], draws
                    )
                    by_draw = own.unflatten(2, (draws, -1)).transpose(1, 2).flatten(0, 1).flatten(1)
                    teams = side.teams
                    controllers += _networks(
                        side.policies, teams.homes[rows, slots], teams.genomes[rows, slots], by_draw
                    )
        return controllers

    def play(
        self,
        bench: Bench | None,
        utilities: Sequence[str],
        keep: Tensor | None = None,
        watch: Callable[[BatchedEnv], None] | None = None,
    ) -> Iterator[tuple[int, Rollout, Tensor]]:
        """One greedy episode per world, with a team of `bench` in each lane, in batches that fit.

        Yields how many lanes of the batch count, then what `Playback.finish` returns. With no
        bench, there is one lane and `others` play every agent.
        """
        total = len(bench.teams) if bench else 1
        limit = self.worlds.source.max_worlds
        fit = max(1, (limit or _WAVE[self.worlds.device.type]) // self.episodes)
        # Where worlds are dear to make, a short batch is padded rather than made in a new size.
        width = fit if limit and not watch else -(-total // -(-total // fit))
        for start in range(0, total, width):
            counted = min(width, total - start)
            lanes = width if limit else counted
            controllers = self.opponents(lanes)
            if bench:
                teams = bench.teams[np.minimum(np.arange(start, start + lanes), total - 1)]
                cells = self.cells(lanes)[list(self.seats)].transpose(0, 1).flatten(0, 1)
                genomes = teams.genomes.reshape(teams.homes.size, -1)
                controllers += _networks(bench.policies, teams.homes.ravel(), genomes, cells)
            env = self.worlds.batch(lanes * self.episodes)
            playback = Playback(env, controllers, self.key, utilities, self.episodes)
            yield counted, *playback.finish(keep, watch)

    def at_random(self) -> "Match":
        """This match, with the lanes' own agents acting at random too."""
        return replace(self, others={**self.others, **dict.fromkeys(self.seats, "random")})

    def _draw(
        self, bench: Bench, type_name: str, ranks: Sequence[int], draws: int
    ) -> tuple[Integers, Integers]:
        """The team and slot for each agent and draw. All types take the same teams of a bench."""
        drawn = np.resize(generator(self.key, "draws").permutation(len(bench.teams)), draws)
        slots = [slot for slot, each in enumerate(bench.types) if each == type_name]
        if not slots:
            raise ValueError(f"A bench of {list(bench.types)} cannot play a '{type_name}'.")
        rows = [np.roll(drawn, rank // len(slots)) for rank in ranks]
        spec = self.worlds.spec
        own = {bench.agents[slot]: slot for slot in slots if bench.agents}
        chosen = [
            own.get(spec.agents[spec.types[type_name][r]], slots[r % len(slots)]) for r in ranks
        ]
        return np.concatenate(rows), np.repeat(chosen, draws)


def _networks(
    policies: Sequence[PolicySpec], homes: Integers, genomes: Floats, cells: Tensor
) -> list[Controller]:
    """One controller for each architecture among K genomes."""
    controllers: list[Controller] = []
    for spec in dict.fromkeys(policies[home] for home in np.unique(homes)):
        rows = np.flatnonzero(np.array([each == spec for each in policies])[homes])
        policy = stacked_policy(spec, cells.device)
        own = torch.tensor(genomes[rows, : policy.size], device=cells.device)
        controllers.append(NetworkController(policy, own, cells[rows]))
    return controllers
