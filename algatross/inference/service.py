"""Answers requests for the actions of a run's teams, independently of HTTP and Ray."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import compress
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from algatross.config.goals import EQUILIBRIUM, Selector
from algatross.core.errors import InputError, describe_unknown
from algatross.inference.messages import (
    ActRequest,
    ActResponse,
    BatchRequest,
    ServedFront,
    TeamChoice,
    WorldStep,
)
from algatross.inference.team_policy import PolicyInput, RecurrentStates, TeamPolicy
from algatross.policies.front import Front
from algatross.policies.stacked import stacked_policy
from algatross.runs.fronts import check_feasible, filter_teams, select_team

Answers = list[ActResponse | InputError]
_CACHED_CHOICES = 1024
_DRAWN = "equilibrium/team"
"""Under this key, an episode's `state` carries the id of the team that has been drawn for it."""


@dataclass(frozen=True)
class ValidatedRequest:
    """One world's step that has been checked and encoded, and whose team has been chosen."""

    mainland: str
    team: int
    policy_input: PolicyInput
    states: RecurrentStates
    is_drawn: bool = False
    """Whether the team is one of the side's equilibrium, rather than of its front."""


class InferenceService:
    """Validates requests one at a time, and answers them in batches.

    It keeps no state between requests: a client sends its own recurrent state with each one.
    """

    def __init__(
        self,
        fronts: Mapping[str, Front],
        epoch: int,
        defaults: Selector,
        mixtures: Mapping[str, Front] | None = None,
    ) -> None:
        """Load each front's default team.

        `defaults` limits which teams are served, and gives the preference of a request that has
        none. `mixtures` holds the equilibria that may be asked for. If `defaults` asks for the
        equilibrium, those must be the `fronts` too.
        """
        self._mixtures, self._draws_by_default = mixtures or {}, defaults.wants_equilibrium
        defaults = Selector() if self._draws_by_default else defaults
        self._fronts, self._epoch, self._defaults = fronts, epoch, defaults
        for front in fronts.values():
            check_feasible(front, defaults)
        self._served = {name: filter_teams(front, defaults) for name, front in fronts.items()}
        self._cached_choice = lru_cache(_CACHED_CHOICES)(self._choose_team)
        self._cached_policy = lru_cache(None)(self._load_policy)
        for name in fronts:
            self._cached_policy(
                name, self._cached_choice(name, defaults.model_dump_json()), self._draws_by_default
            )

    def describe(self) -> dict[str, ServedFront]:
        """Describe the served teams of each mainland, for `GET /teams`."""
        return {
            name: self._describe_front(front.only(self._served[name]), self._mixtures.get(name))
            for name, front in self._fronts.items()
        }

    def validate(self, request: ActRequest | BatchRequest) -> list[ValidatedRequest]:
        """Choose the request's team and encode each of its worlds, or raise InputError."""
        names = list(self._fronts)
        if request.mainland is None and len(names) > 1:
            raise InputError(f"Several mainlands are served. Name one of: {', '.join(names)}.")
        if (name := names[0] if request.mainland is None else request.mainland) not in names:
            raise InputError(describe_unknown("mainland", name[:100], names))
        noise = None if request.deterministic else np.random.default_rng(request.seed)
        if request.team == EQUILIBRIUM or (request.team is None and self._draws_by_default):
            if name not in self._mixtures or request.where or request.preference:
                raise InputError(
                    "The equilibrium takes no `where` or `preference`, and is served only for a "
                    "side that has co-evolved, by a server without --team or --where."
                )
            encode = partial(self._encode_drawn, name, noise or np.random.default_rng(request.seed))
        else:
            team = self._cached_choice(name, self._make_selector(request).model_dump_json())
            encode = partial(self._encode, name, team, self._draws_by_default)
        if isinstance(request, ActRequest):
            return [encode(request, noise)]
        encoded = []
        for number, world in enumerate(request.worlds):
            try:
                encoded.append(encode(world, noise))
            except InputError as error:
                raise InputError(f"worlds.{number}: {error}") from None
        return encoded

    def answer(self, requests: Sequence[ValidatedRequest]) -> Answers:
        """Return a response or an error for each request, in order.

        Requests for the same team pass through its networks as one batch. An error is returned, not
        raised, so that it does not fail the other requests.
        """
        batches: dict[tuple[str, int, bool], list[int]] = defaultdict(list)
        for number, request in enumerate(requests):
            batches[request.mainland, request.team, request.is_drawn].append(number)
        answers = {}
        for team, numbers in batches.items():
            with np.errstate(all="ignore"):
                results = self._cached_policy(*team).act(
                    [requests[n].policy_input for n in numbers]
                )
            for number, result in zip(numbers, results, strict=True):
                answers[number] = _make_response(requests[number], *result)
        return [answers[number] for number in range(len(requests))]

    def _encode_drawn(
        self,
        name: str,
        rng: np.random.Generator,
        world: WorldStep,
        noise: np.random.Generator | None,
    ) -> ValidatedRequest:
        """Encode a step for the team that its `state` names, or at first for one that is drawn."""
        mixture = self._mixtures[name]
        drawn = (world.state or {}).get(_DRAWN) or [
            rng.choice(mixture.teams.ids, p=mixture.chances)
        ]
        if len(drawn) > 1 or drawn[0] not in mixture.teams.ids:
            raise InputError(f"state: '{_DRAWN}' is not a team of this equilibrium.")
        return self._encode(name, int(drawn[0]), True, world, noise)

    def _encode(
        self,
        name: str,
        team: int,
        is_drawn: bool,
        world: WorldStep,
        noise: np.random.Generator | None,
    ) -> ValidatedRequest:
        policy = self._cached_policy(name, team, is_drawn)
        sent = {k: x for k, x in (world.state or {}).items() if not (is_drawn and k == _DRAWN)}
        with np.errstate(over="ignore"):  # A value too large for float32 is refused as not finite.
            states = _parse_states(sent, policy.state_sizes)
            policy_input = policy.encode(world.observations, world.infos, states, noise)
        if not any(policy_input.inputs):
            agents = ", ".join(policy.state_sizes)
            raise InputError(f"No observation is for an agent of this team: {agents}.")
        if world.infos is None and any(x.masks_in_info for x in self._fronts[name].slots):
            raise InputError("This environment's action masks are in its infos. Send `infos` too.")
        return ValidatedRequest(name, team, policy_input, states, is_drawn)

    def _make_selector(self, request: TeamChoice) -> Selector:
        team = None if request.team is None else str(request.team)
        weights = self._defaults.preference if request.preference is None else request.preference
        return Selector(team=team, where=request.where, preference=weights)

    def _choose_team(self, mainland: str, selector: str) -> int:
        """Return the id of the selected team. `selector` is JSON, so that it can be a cache key."""
        chosen = select_team(
            self._fronts[mainland], Selector.model_validate_json(selector), self._served[mainland]
        )
        return int(chosen.teams.ids[0])

    def _load_policy(self, mainland: str, team: int, is_drawn: bool) -> TeamPolicy:
        front = (self._mixtures if is_drawn else self._fronts)[mainland]
        return TeamPolicy(front.only(front.teams.ids == team).drop_absent())

    def _describe_front(self, front: Front, mixture: Front | None) -> ServedFront:
        agents = {}
        for slot, source_id in zip(front.slots, front.teams.source_ids[0].tolist(), strict=True):
            spec = front.sources[source_id].policy
            spaces = {side: spec.to_json()[f"{side}_space"] for side in ("observation", "action")}
            agents[slot.agent] = {**spaces, "state_size": stacked_policy(spec).actor.state_size}
        teams: list[dict[str, Any]] = [
            {"team": team, "objectives": dict(zip(front.objectives, scores, strict=True))}
            for team, scores in zip(front.teams.ids.tolist(), front.scores.tolist(), strict=True)
        ]
        if front.teams.present is not None:
            for team, flags in zip(teams, front.teams.present, strict=True):
                team["agents"] = list(compress(agents, flags))
        goals = {name: each.goal for name, each in front.objectives.items()}
        described = {"epoch": self._epoch, "goals": goals, "agents": agents, "teams": teams}
        if mixture and mixture.chances is not None:
            ids = mixture.teams.ids.tolist()
            described["equilibrium"] = dict(zip(ids, mixture.chances.tolist(), strict=True))
        return ServedFront.model_validate(described)


def _parse_states(
    state: Mapping[str, Sequence[float]], sizes: Mapping[str, int]
) -> RecurrentStates:
    for agent, values in state.items():
        if agent not in sizes:
            raise InputError(f"state: {describe_unknown('agent', agent[:100], sizes)}")
        if len(values) != sizes[agent]:
            raise InputError(
                f"The state of '{agent}' has {len(values)} numbers, not {sizes[agent]}."
            )
    return {agent: np.array(values, np.float32) for agent, values in state.items() if values}


def _make_response(
    request: ValidatedRequest, actions: dict[str, Any], states: RecurrentStates
) -> ActResponse | InputError:
    """Build the response to a request. An agent that did not act keeps the state that was sent."""
    arrays: list[Any] = [*(states := request.states | states).values()]

    def to_list(array: Any) -> Any:
        arrays.append(array)
        return array.tolist()

    plain = to_jsonable_python(actions, fallback=to_list)
    if arrays and not np.isfinite(np.concatenate(arrays, None)).all():
        return InputError("The observations or the state are so large that the network overflows.")
    state = {agent: values.tolist() for agent, values in states.items()}
    state |= {_DRAWN: [request.team]} if request.is_drawn else {}
    return ActResponse(actions=plain, state=state, mainland=request.mainland, team=request.team)
