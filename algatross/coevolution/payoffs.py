"""The payoff table between two halls of fame, and the cross-play that fills it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from algatross.coevolution.equilibrium import Matrix, find_contested
from algatross.core.seeding import derive
from algatross.environments.runners import VecEnvCache
from algatross.evaluation.rollout_spec import RolloutSpec
from algatross.evaluation.task import EvalTask
from algatross.evaluation.validation import ObjectiveSpec
from algatross.policies.front import Slot
from algatross.policies.mixture import Opponent
from algatross.policies.teams import Integers, PolicyPool, PolicySpec, Teams

BLOCKS = np.array([4, 4, 8, 16, 32, 32, 32, 64, 64, 128, 128, 256, 256, 512, 512])
"""A cell's episodes are played in blocks of these sizes. A block is the same in every cell, so
that luck, such as the deal of the cards, does not favour one team over another."""
_MOST_EPISODES, _MOST_CELLS = 64, 256
"""So many episodes of so many cells are played by one task."""
_SMALL_BLOCKS = 3
"""If no episodes differ within so many blocks, there is taken to be no chance in the game."""


@dataclass(frozen=True)
class Side:
    """Says where the teams of a hall of fame play, and what they play for."""

    name: str
    """The mainland whose hall it is."""
    seats: tuple[int, ...]
    slots: Sequence[Slot]
    """The agent in each seat."""
    members: Sequence[int]
    """The slot of the hall's teams that plays each seat."""
    policies: Sequence[PolicySpec]
    objectives: Mapping[str, ObjectiveSpec]
    signs: Integers
    preference: NDArray[np.float64] | None = None
    """The weight of each objective in units of its spread, if the config gives one."""
    weights: NDArray[np.float64] | None = None
    """The weight of each objective in its own units, if the side has a reward that says so."""

    def weigh(self, scores: Matrix) -> tuple[Matrix, Matrix]:
        """Return each objective's share of the payoff, and the payoff for a unit of it.

        `scores` is (teams, opponents, M). A payoff of one objective is in that objective's units.
        """
        if self.weights is not None or len(self.signs) == 1:
            weights = np.ones(1) if self.weights is None else self.weights
            return weights / weights.sum(), weights
        shares = find_contested(scores) if self.preference is None else self.preference
        spreads = scores.std((0, 1))
        return shares / shares.sum(), shares / shares.sum() / np.where(spreads > 0, spreads, 1)


@dataclass(frozen=True)
class PayoffTable:
    """What R teams of one side and C of another have scored against each other.

    The M scores of a cell are the first side's objectives, and then the second's.
    """

    rows: Integers
    columns: Integers
    """The ids of the two sides' teams."""
    blocks: NDArray[np.float64]
    """The (blocks, R, C, M) mean scores, which are NaN where a block has not been played."""
    is_noisy: bool = False
    episode_steps: float = 0.0
    """The mean length of the episodes that were played last."""

    @classmethod
    def create(cls, scores: int) -> Self:
        """Return a table with no teams."""
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((1, 0, 0, scores)))

    @property
    def depth(self) -> int:
        """The number of blocks that every cell has played."""
        return int(np.isfinite(self.blocks).all((1, 2, 3)).cumprod().sum())

    @property
    def episodes(self) -> int:
        """The number of episodes in those blocks."""
        return int(BLOCKS[: self.depth].sum())

    @property
    def means(self) -> Matrix:
        """The (R, C, M) mean scores over those blocks."""
        return np.average(self.blocks[: self.depth], 0, BLOCKS[: self.depth])

    @property
    def samples(self) -> Matrix:
        """The (R, C, K, M) scores in the first K blocks, in which one episode still shows."""
        return np.moveaxis(self.blocks[: min(self.depth, _SMALL_BLOCKS)], 0, 2)

    def resample(self, count: int) -> list[Matrix]:
        """Return `count` tables of means that other episodes might as well have given.

        This is a multiplier bootstrap over the blocks, in pairs of opposite errors. A table that
        has no chance in it is returned alone.
        """
        sizes, means = BLOCKS[: self.depth], self.means
        if not self.is_noisy or len(sizes) == 1:
            return [means]
        scales = np.sqrt(sizes / (len(sizes) - 1) / sizes.sum())
        draws = np.random.default_rng(0).normal(size=(count // 2, len(sizes))) * scales
        errors = np.einsum("kb,brcm->krcm", draws, self.blocks[: self.depth] - means)
        return [*(means + errors), *(means - errors)]

    def align(self, rows: Integers, columns: Integers) -> Self:
        """Return the table for these ids. The cells of new teams have not been played."""
        padded = np.pad(self.blocks, ((0, 0), (0, 1), (0, 1), (0, 0)), constant_values=np.nan)
        down, across = (
            np.c_[new[:, None] == old, np.ones(len(new))].argmax(1)
            for new, old in ((rows, self.rows), (columns, self.columns))
        )
        return replace(self, rows=rows, columns=columns, blocks=padded[:, down][:, :, across])


@dataclass(frozen=True)
class Pairing:
    """Two sides that meet in a payoff table. In self-play, both have the same hall."""

    first: Side
    second: Side
    seed: int
    """The episodes derive from this. It is also a hash of all that the scores depend on."""

    @property
    def sides(self) -> tuple[Side, Side]:
        """The side of the rows, and that of the columns."""
        return self.first, self.second

    def split(self, scores: Matrix) -> tuple[Matrix, Matrix]:
        """Turn (R, C, M) scores into each side's (own teams, opponents, own objectives)."""
        first, second = np.split(scores, [len(self.first.signs)], -1)
        return first, second.swapaxes(0, 1)


@dataclass(frozen=True)
class CrossPlay:
    """Plays the cells of a pairing's table, many of them in one batch of worlds."""

    pairing: Pairing
    teams: tuple[Teams, Teams]
    others: Mapping[int, Opponent]
    """Who plays the agents of neither side."""
    envs: VecEnvCache

    def fill(
        self, table: PayoffTable, steps: float, most_episodes: float
    ) -> tuple[PayoffTable, int]:
        """Play missing cells, block by block, and return the table and the steps that this took.

        The first block is always completed. Others are played while they fit in `steps`, and until
        a cell has `most_episodes`.
        """
        table, taken = table.align(*(each.ids for each in self.teams)), 0
        for block, size in enumerate(BLOCKS):
            is_known = block >= _SMALL_BLOCKS and not table.is_noisy
            if block and (is_known or BLOCKS[: block + 1].sum() > most_episodes):
                break
            blocks = table.blocks.copy()
            if block == len(blocks):
                blocks = np.concatenate([blocks, np.full_like(blocks[:1], np.nan)])
            cells = np.argwhere(np.isnan(blocks[block, ..., 0]))
            count = int(max(steps - taken, 0) / size / table.episode_steps) if block else len(cells)
            for start in range(0, min(count, len(cells)), _MOST_CELLS):
                rows, columns = cells[:count][start : start + _MOST_CELLS].T
                blocks[block, rows, columns], spent, is_noisy = self._play(rows, columns, block)
                length, is_noisy = spent / len(rows) / size, is_noisy or table.is_noisy
                table = replace(
                    table, blocks=blocks, is_noisy=is_noisy, episode_steps=float(length)
                )
                taken += spent
            if count < len(cells):
                break
        return table, taken

    def _play(self, rows: Integers, columns: Integers, block: int) -> tuple[Matrix, int, bool]:
        """Return some cells' mean scores in a block, its steps, and whether episodes differed."""
        first, second = self.pairing.sides
        seats, episodes = (*first.seats, *second.seats), min(int(BLOCKS[block]), _MOST_EPISODES)
        others = {a: each for a, each in self.others.items() if a not in seats}
        objectives = [*first.objectives.values(), *second.objectives.values()]
        pool = _join(self.pairing, self.teams[0][rows], self.teams[1][columns])
        results = [
            EvalTask(
                RolloutSpec(seats, others, episodes, derive(self.pairing.seed, block, part)),
                objectives,
                pool,
            ).run(self.envs)
            for part in range(BLOCKS[block] // episodes)
        ]
        means = np.mean([each.means for each in results], 0)
        return means, sum(x.env_steps for x in results), any(x.is_noisy for x in results)


def _join(pairing: Pairing, *teams: Teams) -> PolicyPool:
    """Return each cell's two teams as one team, which fills the seats of both sides."""
    first, second = (x.members(side.members) for x, side in zip(teams, pairing.sides, strict=True))
    genomes = [member for each in (first, second) for member in each.genomes.swapaxes(0, 1)]
    source_ids = np.c_[first.source_ids, second.source_ids + len(pairing.first.policies)]
    joined = replace(Teams.of(genomes, [0] * len(genomes)), source_ids=source_ids)
    if first.present is not None or second.present is not None:
        flags = [
            np.ones_like(x.source_ids, bool) if x.present is None else x.present
            for x in (first, second)
        ]
        joined = replace(joined, present=np.concatenate(flags, 1))
    slots = [*pairing.first.slots, *pairing.second.slots]
    policies = [*pairing.first.policies, *pairing.second.policies]
    return PolicyPool(joined, [x.type for x in slots], policies, [x.agent for x in slots])
