"""Answers requests for a run's teams. It knows nothing of HTTP or of Ray."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from algatross.config.goals import Selector
from algatross.core.errors import InputError, unknown
from algatross.inference.messages import ActRequest, ActResponse, ServedFront
from algatross.inference.team_policy import Memory, Players, Question
from algatross.policies.front import Front
from algatross.policies.stacked import stacked_policy
from algatross.runs.fronts import select, within

_CACHED = 1024


@dataclass(frozen=True)
class Ticket:
    """A request that has been checked."""

    mainland: str
    team: int
    question: Question
    memory: Memory


class InferenceService:
    def __init__(self, fronts: Mapping[str, Front], epoch: int, defaults: Selector) -> None:
        """`defaults` say which teams are served, and the preference of a request that has none."""
        self._fronts, self._epoch, self._defaults = fronts, epoch, defaults
        self._served = {name: within(front, defaults) for name, front in fronts.items()}
        self._chosen = lru_cache(_CACHED)(self._choose)
        self._players = lru_cache(None)(self._load)
        for name in fronts:
            self._players(name, self._chosen(name, defaults.model_dump_json()))

    def describe(self) -> dict[str, ServedFront]:
        return {
            name: self._described(front.only(self._served[name]))
            for name, front in self._fronts.items()
        }

    def admit(self, request: ActRequest) -> Ticket:
        """Raises InputError for whatever is wrong with it."""
        names = list(self._fronts)
        if request.mainland is None and len(names) > 1:
            raise InputError(f"Several mainlands are served. Name one of: {', '.join(names)}.")
        if (name := names[0] if request.mainland is None else request.mainland) not in names:
            raise InputError(unknown("mainland", name[:100], names))
        team = self._chosen(name, self._selector(request).model_dump_json())
        players = self._players(name, team)
        noise = None if request.deterministic else np.random.default_rng(request.seed)
        with np.errstate(over="ignore"):  # What does not fit in float32 is refused as not finite.
            memory = _memory(request.state or {}, players.state_sizes)
            question = players.read(request.observations, request.infos, memory, noise)
        if not any(question.inputs):
            agents = ", ".join(players.state_sizes)
            raise InputError(f"No observation is for an agent of this team: {agents}.")
        if request.infos is None and any(x.masks_in_info for x in self._fronts[name].slots):
            raise InputError("This environment's action masks are in its infos. Send `infos` too.")
        return Ticket(name, team, question, memory)

    def answer(self, tickets: Sequence[Ticket]) -> list[ActResponse | InputError]:
        """Those for one team pass through its networks together."""
        batches: dict[tuple[str, int], list[int]] = defaultdict(list)
        for number, ticket in enumerate(tickets):
            batches[ticket.mainland, ticket.team].append(number)
        answers = {}
        for team, numbers in batches.items():
            with np.errstate(all="ignore"):
                results = self._players(*team).answer([tickets[n].question for n in numbers])
            for number, result in zip(numbers, results, strict=True):
                answers[number] = _response(tickets[number], *result)
        return [answers[number] for number in range(len(tickets))]

    def _selector(self, request: ActRequest) -> Selector:
        team = None if request.team is None else str(request.team)
        weights = self._defaults.preference if request.preference is None else request.preference
        return Selector(team=team, where=request.where, preference=weights)

    def _choose(self, mainland: str, selector: str) -> int:
        chosen = select(
            self._fronts[mainland], Selector.model_validate_json(selector), self._served[mainland]
        )
        return int(chosen.teams.ids[0])

    def _load(self, mainland: str, team: int) -> Players:
        front = self._fronts[mainland]
        return Players(front.only(front.teams.ids == team))

    def _described(self, front: Front) -> ServedFront:
        agents = {}
        for slot, home in zip(front.slots, front.teams.source_ids[0].tolist(), strict=True):
            spec = front.sources[home].policy
            spaces = {side: spec.to_json()[f"{side}_space"] for side in ("observation", "action")}
            agents[slot.agent] = {**spaces, "state_size": stacked_policy(spec).actor.state_size}
        teams = [
            {"team": team, "objectives": dict(zip(front.objectives, scores, strict=True))}
            for team, scores in zip(front.teams.ids.tolist(), front.scores.tolist(), strict=True)
        ]
        goals = {name: each.goal for name, each in front.objectives.items()}
        described = {"epoch": self._epoch, "goals": goals, "agents": agents, "teams": teams}
        return ServedFront.model_validate(described)


def _memory(state: Mapping[str, Sequence[float]], sizes: Mapping[str, int]) -> Memory:
    for agent, values in state.items():
        if agent not in sizes:
            raise InputError(f"state: {unknown('agent', agent[:100], sizes)}")
        if len(values) != sizes[agent]:
            raise InputError(
                f"The state of '{agent}' has {len(values)} numbers, not {sizes[agent]}."
            )
    return {agent: np.array(values, np.float32) for agent, values in state.items() if values}


def _response(ticket: Ticket, actions: dict[str, Any], memory: Memory) -> ActResponse | InputError:
    """An agent that did not act keeps its state."""
    arrays: list[Any] = [*(memory := ticket.memory | memory).values()]

    def listed(array: Any) -> Any:
        arrays.append(array)
        return array.tolist()

    plain = to_jsonable_python(actions, fallback=listed)
    if not all(np.isfinite(each).all() for each in arrays):
        return InputError("The observations or the state are so large that the network overflows.")
    state = {agent: values.tolist() for agent, values in memory.items()}
    return ActResponse(actions=plain, state=state, mainland=ticket.mainland, team=ticket.team)
