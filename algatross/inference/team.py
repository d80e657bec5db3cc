"""A trained team, ready to act in the user's own loop."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any, TypeVar

import numpy as np

from algatross.config.goals import Selector
from algatross.core.errors import InputError
from algatross.inference.selection import make_selector
from algatross.inference.team_policy import Memory, Players
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import mainland_name, read_front, select
from algatross.runs.trust import allow_networks

Agent = TypeVar("Agent", bound=Hashable)


class Team:
    """One team of a run. `load_team` makes it."""

    id: int
    """Its value in `front.csv`'s `team` column."""
    mainland: str
    epoch: int
    agents: tuple[str, ...]
    objectives: dict[str, float]
    """Its row of `front.csv`."""

    def __init__(self, front: Front, mainland: str, epoch: int) -> None:
        self.id, self.mainland, self.epoch = int(front.teams.ids[0]), mainland, epoch
        self._front = front
        self.agents = tuple(slot.agent for slot in front.slots)
        self.objectives = dict(zip(front.objectives, front.scores[0].tolist(), strict=True))
        self._players = Players(front)
        self._masks_in_info = any(slot.masks_in_info for slot in front.slots)
        self._noise = np.random.default_rng()
        self._memory: Memory = {}

    def __repr__(self) -> str:
        return f"<Team {self.id} of {self.mainland} at epoch {self.epoch}: {self.objectives}>"

    def reset(self, seed: int | None = None, agents: Iterable[object] | None = None) -> None:
        """Clear recurrent state: for a new episode, or of `agents` that have left it.

        `seed` makes sampled actions repeatable.
        """
        leaving = set(map(str, self.agents if agents is None else agents))
        self._memory = {name: x for name, x in self._memory.items() if name not in leaving}
        if seed is not None:
            self._noise = np.random.default_rng(seed)

    def clone(self) -> "Team":
        """The same team with a blank memory of its own, for a parallel episode."""
        twin = copy.copy(self)
        twin._noise = self._noise.spawn(1)[0]
        twin.reset()
        return twin

    def act(
        self,
        observations: Mapping[Agent, Any],
        infos: Mapping[Agent, Any] | None = None,
        *,
        deterministic: bool = True,
    ) -> dict[Agent, Any]:
        """Actions for those of its agents that are observed, as the environment takes them.

        Pass `infos` if the environment puts its action masks there. A group of agents may be
        given under its own name, as a tuple, or member by member; it is answered in kind.
        """
        if not isinstance(observations, Mapping):
            raise InputError(
                f"Expected {{agent: observation}}, not a {type(observations).__name__}."
            )
        if infos is None and self._masks_in_info:
            warnings.warn(
                "This environment's action masks are in its infos. Call act(observations, infos), "
                "or the team may choose forbidden actions.",
                stacklevel=2,
            )
        noise = None if deterministic else self._noise
        question = self._players.read(observations, infos, self._memory, noise)
        ((actions, memory),) = self._players.answer([question])
        self._memory |= memory
        return actions


def load_team(
    run: str | PathLike[str],
    mainland: str | None = None,
    *,
    epoch: int | None = None,
    team: int | str | None = None,
    where: Mapping[str, Mapping[str, float]] | None = None,
    preference: Mapping[str, float] | None = None,
    trust_code: bool = False,
) -> Team:
    """One team of a run folder. It needs neither Ray nor the environment.

    `mainland` may be left out when the run has only one, and `epoch` defaults to the latest.
    `team` is a value of `front.csv`'s `team` column. `where`, such as `{"energy": {"max": 50}}`,
    keeps the teams within bounds. Of those left, the team nearest the front's best corner is
    taken, by Chebyshev distance with the weights of `preference`; by default they are equal.
    A network of the user's own is imported only with `trust_code`.
    """
    selector = make_selector(mainland, epoch, team, where, preference)
    return Team(*chosen_team(RunFolder(run), selector, trust_code))


def chosen_team(run: RunFolder, selector: Selector, trust_code: bool) -> tuple[Front, str, int]:
    """As a front of one, with its mainland and its epoch."""
    checkpoint = run.checkpoint(selector.epoch)
    name = mainland_name(checkpoint, selector.mainland)
    chosen = select(read_front(checkpoint, name), selector)
    allow_networks(run, chosen, trust_code)
    return chosen, name, checkpoint.epoch
