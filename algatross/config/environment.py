"""The schema of a config's `env` block."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, model_serializer

from algatross.config.base import AnyCase, Component, Count, Name, OneOrMany

DEFAULT_MAX_STEPS = 1000


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _check_agent_id(value: Any) -> Any:
    if not isinstance(value, str) and type(value) is not int:
        raise ValueError(f"expected an agent's name or number, not {value!r}.")
    return value


def _check_workers(value: Any) -> Any:
    if value != "auto" and (type(value) is not int or value < 1):
        raise ValueError(f"expected auto or a whole number from 1, not {value!r}.")
    return value


Text = Annotated[str, BeforeValidator(_integer_as_text)]
Agents = Annotated[tuple[Text, ...], OneOrMany, Field(min_length=1)]

Members = Annotated[
    tuple[Annotated[Any, BeforeValidator(_check_agent_id)], ...], OneOrMany, Field(min_length=1)
]


class EnvConfig(Component):
    """Which environment to train in, and how it is set up."""

    name: str
    """The environment to train in. Give a native task (`simple_tag`, `simple_spread`,
    `inspection`, `habitat`, `harvest`, `concave`, `orders`), `pettingzoo/<module>`,
    `vmas/<scenario>`, `momaland/<env>`, `gymnasium/<id>`, `mo_gymnasium/<id>`,
    `mamujoco/<task>`, `smacv2/<scenario>`, `smax/<scenario>`, `rllib/<registered name>`, a name
    that a plugin registers, or `package.module:Class`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """The keyword arguments that are passed to the environment. An RLlib environment gets them
    as its `env_config`."""
    wrappers: Annotated[tuple[Component, ...], OneOrMany] = ()
    """Wrappers for a PettingZoo, MOMAland or Gymnasium environment, from the innermost. Each is the
    name of one of Gymnasium, MO-Gymnasium, PettingZoo, MOMAland or SuperSuit, or
    `package.module:Class`, with any `params`."""
    types: dict[Name, Agents] = Field(default_factory=dict)
    """The agents of each type, by the type's name. Set it when the agents' names do not show
    their types."""
    agent_groups: dict[Name, Members] = Field(default_factory=dict)
    """Groups of agents that each act as one agent. A group's observations and actions are tuples
    of its members', and its reward is the sum of theirs."""
    max_steps: Count | None = None
    """Episodes are truncated after this many steps; in turn-based play a step is one move. By
    default it is the environment's own limit, or else 1000 (100 for VMAS)."""
    info_keys: Annotated[tuple[Text, ...], OneOrMany] = ()
    """Numeric entries of `info` to offer as utilities named `info.<key>`. List those that are
    too rare for a short probe with random actions to find. It applies to PettingZoo, MOMAland,
    Gymnasium and RLlib environments."""
    workers: Annotated[Literal["auto"] | Count, BeforeValidator(_check_workers), AnyCase] = "auto"
    """The number of processes that share the copies of a PettingZoo, MOMAland, Gymnasium or RLlib
    environment, counting the one that trains. `auto` takes CPUs from Ray, or with no Ray idle
    cores, when stepping is slow enough to benefit. A number starts child processes.
    Results are the same for every value."""

    @model_serializer(mode="wrap")
    def _dump_own_settings(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out an empty `wrappers`, which the first release's hashes lack."""
        return {key: value for key, value in dump(self).items() if key != "wrappers" or value}


class UnitEnvConfig(EnvConfig):
    """How the environment of one island or mainland differs from the top level's."""

    name: str = ""
    """The unit's environment. By default it is the top level's."""
    params: dict[str, Any] = Field(default_factory=dict)
    """These are merged over the top level's parameters, and `null` removes one of those."""

    @model_serializer(mode="wrap")
    def _dump_own_settings(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}

    def merge_over(self, top: EnvConfig) -> EnvConfig:
        """Return the unit's whole environment."""
        own = {key: getattr(self, key) for key in self.model_fields_set}
        removed = {key for key in top.params if self.params.get(key, ...) is None}
        params = {key: x for key, x in (top.params | self.params).items() if key not in removed}
        return top.model_copy(update=own | {"name": self.name or top.name, "params": params})
