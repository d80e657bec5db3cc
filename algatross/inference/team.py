"""Loads a trained team, so that it can act in the user's own loop."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, TypeVar

import numpy as np

from algatross.config.goals import Selector
from algatross.core.errors import InputError
from algatross.inference.selection import make_selector
from algatross.inference.team_policy import RecurrentStates, TeamPolicy
from algatross.policies.front import Front
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import (
    check_feasible,
    read_front,
    read_selected,
    resolve_mainland,
    select_team,
)
from algatross.runs.trust import allow_networks

Agent = TypeVar("Agent", bound=Hashable)


class Team:
    """A trained team, which turns its agents' observations into actions.

    Get one from `load_team`. A team keeps the state of its recurrent agents between calls of `act`,
    so call `reset` at the start of each episode.

    Example:
        team = algatross.load_team("experiments/tag", mainland="predators")
        observations, infos = env.reset()
        team.reset()
        actions = team.act(observations, infos)
    """

    id: int
    """The team's value in the `team` column of `front.csv`."""
    mainland: str
    """The name of the mainland whose front holds the team."""
    epoch: int
    """The epoch of the checkpoint from which the team was loaded."""
    agents: tuple[str, ...]
    """The names of the agents that the team plays. With `composition`, only those take part."""
    objectives: dict[str, float]
    """The team's score on each objective, as in its row of `front.csv`."""
    constraints: dict[str, float]
    """The team's mean of what each constraint measures, likewise."""

    def __init__(self, front: Front, mainland: str, epoch: int) -> None:
        self.id, self.mainland, self.epoch = int(front.teams.ids[0]), mainland, epoch
        self._front = front
        self.agents = tuple(slot.agent for slot in front.slots)
        self.objectives = dict(zip(front.objectives, front.scores[0].tolist(), strict=True))
        self.constraints = {name: float(front.columns[name][0]) for name in front.constraints}
        self._players = TeamPolicy(front)
        self._masks_in_info = any(slot.masks_in_info for slot in front.slots)
        self._rng = np.random.default_rng()
        self._states: RecurrentStates = {}

    def __repr__(self) -> str:
        return f"<Team {self.id} of {self.mainland} at epoch {self.epoch}: {self.objectives}>"

    def reset(self, seed: int | None = None, agents: Iterable[object] | None = None) -> None:
        """Clear the recurrent state, as is needed at the start of each episode.

        Args:
            seed: A seed that makes the following sampled actions repeatable. By default the
                random stream continues.
            agents: Clear the state of only these agents, such as those that have left the
                episode. By default every agent's state is cleared.
        """
        leaving = set(map(str, self.agents if agents is None else agents))
        self._states = {name: x for name, x in self._states.items() if name not in leaving}
        if seed is not None:
            self._rng = np.random.default_rng(seed)

    def clone(self) -> "Team":
        """Copy the team, for use in a parallel episode.

        Returns:
            A team with the same networks, a blank recurrent state and its own random stream.
        """
        clone = copy.copy(self)
        clone._rng = self._rng.spawn(1)[0]
        clone.reset()
        return clone

    def act(
        self,
        observations: Mapping[Agent, Any],
        infos: Mapping[Agent, Any] | None = None,
        *,
        deterministic: bool = True,
    ) -> dict[Agent, Any]:
        """Choose the actions of one step, and advance the recurrent state.

        Args:
            observations: Each agent's observation, as the environment gave it. Agents that the
                team does not play are ignored. A group of agents may be given as a tuple under
                the group's name, or member by member.
            infos: Each agent's info. Pass these if the environment puts its action masks there.
            deterministic: If True, take the greedy actions. If False, sample them.

        Returns:
            An action for each of the team's agents that was observed, in the form that the
            environment takes, under the same key as its observation.

        Raises:
            InputError: An observation does not fit its agent's space, or is not finite, or its
                action mask allows no action.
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
        rng = None if deterministic else self._rng
        policy_input = self._players.encode(observations, infos, self._states, rng)
        ((actions, states),) = self._players.act([policy_input])
        self._states |= states
        return actions


class MixedTeam(Team):
    """A side's equilibrium. Each `reset` draws the one of its teams that plays the next episode.

    `load_team(run, mainland, team="equilibrium")` returns one. `id` and `agents` are those of the
    team that was drawn last. `objectives` are the mixture's means against the other side's.
    """

    teams: tuple[Team, ...]
    """The teams of the mixture."""
    chances: tuple[float, ...]
    """The chance that each is drawn."""

    def __init__(self, front: Front, mainland: str, epoch: int) -> None:
        assert front.chances is not None
        singles = [front.only([row]) for row in range(len(front.teams))]
        self.teams = tuple(
            Team(replace(each, chances=None).drop_absent(), mainland, epoch) for each in singles
        )
        super().__init__(singles[0].scored(front.chances[None] @ front.scores), mainland, epoch)
        self.chances, self._front = tuple(front.chances.tolist()), front
        self.reset()

    def __repr__(self) -> str:
        about = f"{self.mainland} at epoch {self.epoch}: {self.objectives}"
        return f"<Equilibrium of {len(self.teams)} teams of {about}>"

    def reset(self, seed: int | None = None, agents: Iterable[object] | None = None) -> None:
        """Clear the recurrent state, and draw a team for the next episode.

        Args:
            seed: A seed that makes the draw, and any sampled actions, repeatable.
            agents: Clear the state of only these agents, and keep the team that is playing.
        """
        super().reset(seed, agents)
        if agents is None:
            drawn = self.teams[self._rng.choice(len(self.teams), p=self.chances)]
            self.id, self.agents, self._players = drawn.id, drawn.agents, drawn._players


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
    """Load one team from a run folder. This needs neither Ray nor the environment.

    `team` and `where` narrow the front. Of the teams that remain, the one nearest the front's best
    corner is taken, by Chebyshev distance with the weights of `preference`.

    Args:
        run: The run's folder, its name in `experiments/`, or one of its epoch folders.
        mainland: The mainland's name. It may be left out when the run has only one.
        epoch: The checkpoint to read. By default it is the latest, or the one that `run` names.
        team: A value in the `team` column of `front.csv`, or "equilibrium" for the mixture of a
            side that has co-evolved, which is returned as a `MixedTeam`.
        where: Bounds on objectives, such as `{"energy": {"max": 50}}`.
        preference: A weight for each objective. An objective that is left out weighs 0. By
            default all weigh the same.
        trust_code: Whether to import the modules that the run folder names. A team with a
            custom network needs this.

    Returns:
        The selected team.

    Raises:
        InputError: The run cannot be read, no team fits, or the team needs untrusted code.
    """
    selector = make_selector(mainland, epoch, team, where, preference)
    if not selector.wants_equilibrium:
        return Team(*select_saved_team(RunFolder(run), selector, trust_code))
    checkpoint = (folder := RunFolder(run)).checkpoint(selector.epoch)
    allow_networks(folder, mixture := read_selected(checkpoint, selector), trust_code)
    return MixedTeam(mixture, resolve_mainland(checkpoint, selector.mainland), checkpoint.epoch)


def select_saved_team(
    run: RunFolder, selector: Selector, trust_code: bool
) -> tuple[Front, str, int]:
    """Return the selected team as a front of one row, with its mainland's name and its epoch."""
    checkpoint = run.checkpoint(selector.epoch)
    name = resolve_mainland(checkpoint, selector.mainland)
    front = read_front(checkpoint, name)
    check_feasible(front, selector)
    chosen = select_team(front, selector)
    allow_networks(run, chosen, trust_code)
    return chosen.drop_absent(), name, checkpoint.epoch
