"""The `env` block."""

from typing import Annotated

from pydantic import Field

from algatross.config.base import Component, Count, Name, OneOrMany

Agents = Annotated[tuple[str, ...], OneOrMany, Field(min_length=1)]


class EnvConfig(Component):
    """The task."""

    types: dict[Name, Agents] = Field(default_factory=dict)
    """Agent types by name, for agents whose names do not tell theirs."""
    max_steps: Count | None = None
    """Truncate episodes after this many steps."""
