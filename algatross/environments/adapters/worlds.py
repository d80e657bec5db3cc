"""Drives one copy of a Python environment. PettingZoo's parallel API and RLlib's are here.

Each API has a driver, a subclass of `World`, that turns its resets and steps into a `StepResult`.
The APIs are used by their documented names alone, so PettingZoo and RLlib are not imported.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gymnasium import spaces

Agent = Any
"""An agent's id is kept as the environment has it: text, an integer or anything hashable."""


class ProtocolError(Exception):
    """The environment broke a rule of its own API."""


@dataclass(slots=True)
class StepResult:
    """Holds what a reset or a step returned. The next one may overwrite its values."""

    observations: Mapping[Agent, Any]
    infos: Mapping[Agent, Any]
    live: Collection[Agent]
    """These agents are in the world from now on."""
    acting: Collection[Agent]
    """These agents act in the next step."""
    rewards: Mapping[Agent, Any] = field(default_factory=dict)
    ended: Mapping[Agent, bool] = field(default_factory=dict)
    """These agents left in this step. The value is True if terminated, and False if truncated."""
    done: bool = False


class World(ABC):
    """Drives one copy of an environment, which it keeps as `env`."""

    simultaneous = False
    """Whether every live agent acts in every step."""
    fast_path = False
    """Whether it is certain that there are no masks, that no agent joins late or leaves early,
    and that no step draws from a global generator. The work that those need is then skipped."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.options: dict[str, Any] | None = None
        """The `options` of the next reset, if it has any."""
        self.doubts: set[str] = set()
        """What the environment has done that can be read in two ways, and how it was read."""
        self._live: Collection[Agent] = ()

    def _reset_env(self, seed: int) -> Any:
        if self.options is None:
            return self.env.reset(seed=seed)
        return self.env.reset(seed=seed, options=self.options)

    @property
    def _has_state(self) -> bool:
        """Whether `state` is a method. A wrapper has one even if its environment's is data."""
        inner = getattr(self.env, "unwrapped", self.env)
        return all(callable(getattr(env, "state", None)) for env in (self.env, inner))

    @abstractmethod
    def reset(self, seed: int) -> StepResult:
        """Start the episode of `seed`."""

    @abstractmethod
    def step(self, actions: dict[Agent, Any]) -> StepResult:
        """Apply the actions of the agents that the last result named as acting."""

    def truncate(self, result: StepResult) -> StepResult:
        """Return `result` as the last of its episode, with the live agents truncated."""
        ended = {**dict.fromkeys(result.live, False), **result.ended}
        return replace(result, live=(), acting=(), ended=ended, done=True)

    def possible_agents(self) -> list[Agent]:
        """List every agent that can appear, in a fixed order."""
        return list(getattr(self.env, "possible_agents", None) or ())

    def spaces(self, agent: Agent) -> tuple[spaces.Space, spaces.Space]:
        """Return an agent's observation space and action space."""
        return _read_space(self.env, "observation", agent), _read_space(self.env, "action", agent)

    def state(self) -> Any:
        """Return the global state, or None if the environment has none."""
        try:
            return self.env.state() if self._has_state else None
        except NotImplementedError:
            return None

    def render(self) -> Any:
        """Return a picture of the world, if the environment draws one."""
        return self.env.render()

    def close(self) -> None:
        """Close the environment."""
        self.env.close()

    def known_time_limit(self) -> tuple[int, bool] | None:
        """Return the longest episode's length and whether all are that long, or None.

        Only the driver of a library whose rules are known can tell.
        """
        return None

    def declared_time_limit(self) -> int | None:
        """Return the number of steps after which the API says that an episode is truncated."""
        return None


def _read_space(env: Any, kind: str, agent: Agent) -> spaces.Space:
    """Return an agent's `observation` or `action` space, which may be an attribute or a method.

    An attribute is either the space of every agent, or holds a space for each agent's id.
    """
    holder = env
    # A wrapper of PettingZoo's has a method, which would try to call its environment's attribute.
    while _passes_on(holder, f"{kind}_space"):
        holder = holder.env
    found = getattr(holder, f"{kind}_space")
    if callable(found):
        return found(agent)
    return found[agent] if isinstance(found, Mapping) and agent in list(found) else found


def _passes_on(env: Any, method: str) -> bool:
    """Return whether `env` is a wrapper of PettingZoo's that leaves this method as it is."""
    owner = getattr(getattr(env, method, None), "__qualname__", "").partition(".")[0]
    return owner in ("BaseWrapper", "BaseParallelWrapper")


def list_layers(env: Any) -> list[Any]:
    """List an environment's wrappers, from the outermost, and then the environment itself."""
    layers = [env]
    while getattr(layers[-1], "unwrapped", layers[-1]) is not layers[-1]:
        inner = vars(layers[-1]).get("env", vars(layers[-1]).get("aec_env"))
        if inner is None:
            break
        layers.append(inner)
    return layers


def as_info(info: Any) -> Mapping[Any, Any]:
    """Return an agent's info, or an empty one if it is not a dict."""
    return info if type(info) is dict or isinstance(info, Mapping) else {}


def check_count(result: Any, call: str, names: tuple[str, ...]) -> Any:
    """Check that `call` returned one value for each of `names`, and return them."""
    if not isinstance(result, (tuple, list)) or len(result) != len(names):
        got = f"{len(result)} values" if isinstance(result, tuple) else type(result).__name__
        raise ProtocolError(f"{call} must return ({', '.join(names)}), but returned {got}")
    return result


def _unpack(result: Any, call: str, names: tuple[str, ...]) -> Any:
    """Check that `call` returned a dict by agent for each of `names` but the last, the infos."""
    *required, infos = check_count(result, call, names)
    for name, part in zip(names, required, strict=False):
        if type(part) is not dict and not isinstance(part, Mapping):
            raise ProtocolError(
                f"the {name} from {call} must be a dict by agent, not {type(part).__name__}"
            )
    return *required, as_info(infos)


_RESET = ("observations", "infos")
_STEP = ("observations", "rewards", "terminations", "truncations", "infos")


class ParallelWorld(World):
    """Drives PettingZoo's parallel API.

    An episode is over when no agent is left, or when `__all__` is flagged as it is in RLlib.
    """

    simultaneous = True

    def reset(self, seed: int) -> StepResult:
        observations, infos = _unpack(self._reset_env(seed), "reset()", _RESET)
        self._live = live = dict.fromkeys(getattr(self.env, "agents", observations))
        return StepResult(observations, infos, live, live)

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        returned = _unpack(self.env.step(actions), "step()", _STEP)
        observations, rewards, terminations, truncations, infos = returned
        before = self._live
        if terminations.get("__all__") or truncations.get("__all__"):
            finished = terminations.get("__all__")
            ended = {
                agent: bool(terminations.get(agent) or (finished and not truncations.get(agent)))
                for agent in before
            }
            self._live = ()
            return StepResult(observations, infos, (), (), rewards, ended, True)
        # Some environments go on listing and flagging the dead, so `agents` is not enough.
        self._live = live = {
            agent: None
            for agent in getattr(self.env, "agents", observations)
            if not (terminations.get(agent) or truncations.get(agent))
            and (agent in before or agent in observations)
        }
        ended = {
            agent: bool(terminations.get(agent) or not truncations.get(agent))
            for agent in before
            if agent not in live
        }
        return StepResult(observations, infos, live, live, rewards, ended, not live)


class RLlibWorld(World):
    """Drives RLlib's `MultiAgentEnv`. Observed agents act next, and `__all__` ends an episode."""

    def possible_agents(self) -> list[Agent]:
        env = self.env.unwrapped
        for name in ("possible_agents", "observation_spaces", "agents", "_agent_ids"):
            if agents := getattr(env, name, None):
                # A set's order differs from process to process.
                from_set = isinstance(agents, set) or set(agents) == getattr(env, "_agent_ids", 0)
                return sorted(agents, key=str) if from_set else list(agents)
        return list(self._live)

    def spaces(self, agent: Agent) -> tuple[spaces.Space, spaces.Space]:
        env = self.env.unwrapped
        return env.get_observation_space(agent), env.get_action_space(agent)

    def reset(self, seed: int) -> StepResult:
        observations, infos = _unpack(self._reset_env(seed), "reset()", _RESET)
        self._live = live = dict.fromkeys(observations)
        self._joined = set(live)
        return StepResult(observations, infos, live, live)

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        returned = _unpack(self.env.step(actions), "step()", _STEP)
        observations, rewards, terminations, truncations, infos = returned
        if "__all__" not in terminations and "__all__" not in truncations:
            raise ProtocolError("the terminations and truncations from step() need an '__all__'")
        finished = bool(terminations.get("__all__"))
        done = finished or bool(truncations.get("__all__"))
        # An agent may be rewarded before its first turn.
        listed = self.env.unwrapped.agents
        waiting = [a for a in rewards if a not in self._joined and a in listed]
        live: dict[Agent, None] = {}
        ended: dict[Agent, bool] = {}
        for agent in (*self._live, *observations, *waiting):
            terminated, truncated = terminations.get(agent), truncations.get(agent)
            if not (terminated or truncated or done):
                live[agent] = None
            elif agent in self._live or agent not in self._joined:
                ended[agent] = bool(terminated or (finished and not truncated))
        self._live = live
        self._joined.update(live, ended)
        if common := as_info(infos.get("__common__")):
            infos = {agent: {**common, **as_info(infos.get(agent))} for agent in (*live, *ended)}
        if "__all__" in rewards:
            raise ProtocolError("the rewards have an '__all__'. Give each agent its own reward")
        acting = [agent for agent in observations if agent in live]
        return StepResult(observations, infos, live, acting, rewards, ended, done)
