"""Answers requests for the actions of a run's teams, independently of HTTP and Ray."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from algatross.config.goals import Selector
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


@dataclass(frozen=True)
class ValidatedRequest:
    """One world's step that has been checked and encoded, and whose team has been chosen."""

    mainland: str
    team: int
    policy_input: PolicyInput
    states: RecurrentStates


class InferenceService:
    """Validates requests one at a time, and answers them in batches.

    It keeps no state between requests: a client sends its own recurrent state with each one.
    """

    def __init__(self, fronts: Mapping[str, Front], epoch: int, defaults: Selector) -> None:
        """Load each front's default team.

        `defaults` limits which teams are served, and gives the preference of a request that has
        none.
        """
        self._fronts, self._epoch, self._defaults = fronts, epoch, defaults
        for front in fronts.values():
            check_feasible(front, defaults)
        self._served = {name: filter_teams(front, defaults) for name, front in fronts.items()}
        self._cached_choice = lru_cache(_CACHED_CHOICES)(self._choose_team)
        self._cached_policy = lru_cache(None)(self._load_policy)
        for name in fronts:
            self._cached_policy(name, self._cached_choice(name, defaults.model_dump_json()))

    def describe(self) -> dict[str, ServedFront]:
        """Describe the served teams of each mainland, for `GET /teams`."""
        return {
            name: self._describe_front(front.only(self._served[name]))
            for name, front in self._fronts.items()
        }

    def validate(self, request: ActRequest | BatchRequest) -> list[ValidatedRequest]:
        """Choose the request's team and encode each of its worlds, or raise InputError."""
        names = list(self._fronts)
        if request.mainland is None and len(names) > 1:
            raise InputError(f"Several mainlands are served. Name one of: {', '.join(names)}.")
        if (name := names[0] if request.mainland is None else request.mainland) not in names:
            raise InputError(describe_unknown("mainland", name[:100], names))
        team = self._cached_choice(name, self._make_selector(request).model_dump_json())
        noise = None if request.deterministic else np.random.default_rng(request.seed)
        if isinstance(request, ActRequest):
            return [self._encode(name, team, request, noise)]
        encoded = []
        for number, world in enumerate(request.worlds):
            try:
                encoded.append(self._encode(name, team, world, noise))
            except InputError as error:
                raise InputError(f"worlds.{number}: {error}") from None
        return encoded

    def answer(self, requests: Sequence[ValidatedRequest]) -> Answers:
        """Return a response or an error for each request, in order.

        Requests for the same team pass through its networks as one batch. An error is returned, not
        raised, so that it does not fail the other requests.
        """
        batches: dict[tuple[str, int], list[int]] = defaultdict(list)
        for number, request in enumerate(requests):
            batches[request.mainland, request.team].append(number)
        answers = {}
        for team, numbers in batches.items():
            with np.errstate(all="ignore"):
                results = self._cached_policy(*team).act(
                    [requests[n].policy_input for n in numbers]
                )
            for number, result in zip(numbers, results, strict=True):
                answers[number] = _make_response(requests[number], *result)
        return [answers[number] for number in range(len(requests))]

    def _encode(
        self, name: str, team: int, world: WorldStep, noise: np.random.Generator | None
    ) -> ValidatedRequest:
        policy = self._cached_policy(name, team)
        with np.errstate(over="ignore"):  # A value too large for float32 is refused as not finite.
            states = _parse_states(world.state or {}, policy.state_sizes)
            policy_input = policy.encode(world.observations, world.infos, states, noise)
        if not any(policy_input.inputs):
            agents = ", ".join(policy.state_sizes)
            raise InputError(f"No observation is for an agent of this team: {agents}.")
        if world.infos is None and any(x.masks_in_info for x in self._fronts[name].slots):
            raise InputError("This environment's action masks are in its infos. Send `infos` too.")
        return ValidatedRequest(name, team, policy_input, states)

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

    def _load_policy(self, mainland: str, team: int) -> TeamPolicy:
        front = self._fronts[mainland]
        return TeamPolicy(front.only(front.teams.ids == team).drop_absent())

    def _describe_front(self, front: Front) -> ServedFront:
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
    return ActResponse(actions=plain, state=state, mainland=request.mainland, team=request.team)
