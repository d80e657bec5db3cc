"""The `env` block."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from algatross.config.base import AnyCase, Component, Count, Name, OneOrMany

DEFAULT_MAX_STEPS = 1000


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _id(value: Any) -> Any:
    if not isinstance(value, str) and type(value) is not int:
        raise ValueError(f"expected an agent's name or number, not {value!r}.")
    return value


def _workers(value: Any) -> Any:
    if value != "auto" and (type(value) is not int or value < 1):
        raise ValueError(f"expected auto or a whole number from 1, not {value!r}.")
    return value


Text = Annotated[str, BeforeValidator(_integer_as_text)]
Agents = Annotated[tuple[Text, ...], OneOrMany, Field(min_length=1)]

Members = Annotated[
    tuple[Annotated[Any, BeforeValidator(_id)], ...], OneOrMany, Field(min_length=1)
]


class EnvConfig(Component):
    """The task."""

    name: str
    """A native task (`simple_tag`, `simple_spread`, `inspection`, `harvest`, `concave`),
    `pettingzoo/<module>`, `vmas/<scenario>`, `momaland/<env>`, `smacv2/<scenario>`,
    `smax/<scenario>`, `rllib/<registered name>`, a name that a plugin registers, or
    `package.module:Class`."""
    params: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the environment. An RLlib one gets them as its `env_config`."""
    types: dict[Name, Agents] = Field(default_factory=dict)
    """Agent types by name, for agents whose names do not tell theirs."""
    agent_groups: dict[Name, Members] = Field(default_factory=dict)
    """Groups of agents that each act as one agent, with tuples of their members' observations
    and actions and the sum of their rewards."""
    max_steps: Count | None = None
    """Truncate episodes after this many steps; in turn-based play a step is one move. By default
    it is the environment's own limit, or else 1000; for VMAS it is 100."""
    info_keys: Annotated[tuple[Text, ...], OneOrMany] = ()
    """Numeric info entries to offer as `info.<key>`, for those too rare to be found by a short
    spell of random play. For PettingZoo, MOMAland and RLlib environments."""
    workers: Annotated[Literal["auto"] | Count, BeforeValidator(_workers), AnyCase] = "auto"
    """How many processes share the copies of a PettingZoo, MOMAland or RLlib environment,
    counting the one that trains. `auto` adds processes when cores are free and stepping is slow
    enough to repay them. Results are the same for every value."""
