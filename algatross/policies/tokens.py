"""Which entries of a flat observation describe which entity."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from algatross.config.base import Count, Natural, OneOrMany, Settings
from algatross.core.spaces import Image


class Entities(Settings):
    """Where the entities of one kind lie in a flat observation, one after another."""

    count: Count
    """How many there are."""
    start: Annotated[tuple[Natural, ...], OneOrMany, Field(min_length=1)]
    """The first one's first entry. Give several if, say, positions and velocities lie apart."""
    size: Annotated[tuple[Count, ...], OneOrMany]
    """The entries of each entity, for each `start`."""

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.start) != len(self.size):
            raise ValueError("start and size differ in length. Give one size for each start.")
        return self

    @property
    def end(self) -> int:
        return max(a + self.count * n for a, n in zip(self.start, self.size, strict=True))

    def entries(self) -> list[list[int]]:
        """Those of each entity."""
        blocks = list(zip(self.start, self.size, strict=True))
        return [[a + e * n + i for a, n in blocks for i in range(n)] for e in range(self.count)]


def pixels_of(images: Sequence[Image]) -> set[int]:
    return {i for p in images for i in range(p.offset, p.offset + math.prod(p.shape))}


def kinds_of(
    tokens: Mapping[str, Entities], inputs: int, pixels: set[int]
) -> list[list[list[int]]]:
    """The entries of each entity of each kind. Raises ValueError if they do not fit."""
    owners = dict.fromkeys(pixels, "a picture")
    kinds = []
    for name, entities in sorted(tokens.items()):
        if entities.end > inputs:
            raise ValueError(
                f"tokens.{name} needs {entities.end} entries, but the input has {inputs}. Lower "
                "its start, count or size, or give this type of agent a policy of its own."
            )
        kinds.append(entities.entries())
        for entry in (i for entity in kinds[-1] for i in entity):
            if entry in owners:
                raise ValueError(
                    f"entry {entry} is in both tokens.{name} and {owners[entry]}. Move one."
                )
            owners[entry] = f"tokens.{name}"
    return kinds
