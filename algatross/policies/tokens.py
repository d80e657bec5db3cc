"""The `tokens` setting, which says which entries of a flat observation describe which entity."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from algatross.config.base import Count, Natural, OneOrMany, Settings
from algatross.core.spaces import Image


class Entities(Settings):
    """Where the entities of one kind lie in a flat observation. They follow one another."""

    count: Count
    """The number of entities of this kind."""
    start: Annotated[tuple[Natural, ...], OneOrMany, Field(min_length=1)]
    """The first entry of the first entity. Give a list if each entity is spread over several
    blocks, as when all the positions come before all the velocities."""
    size: Annotated[tuple[Count, ...], OneOrMany]
    """The number of entries that one entity has in each block."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.start) != len(self.size):
            raise ValueError("start and size differ in length. Give one size for each start.")
        return self

    @property
    def end(self) -> int:
        """The index after the last entry that these entities use."""
        return max(a + self.count * n for a, n in zip(self.start, self.size, strict=True))

    def entries(self) -> list[list[int]]:
        """Return, for each entity, the indices of its entries in the observation."""
        blocks = list(zip(self.start, self.size, strict=True))
        return [[a + e * n + i for a, n in blocks for i in range(n)] for e in range(self.count)]


def find_pixel_entries(images: Sequence[Image]) -> set[int]:
    """Return the indices of the entries of a flat observation that belong to `images`."""
    return {
        i for image in images for i in range(image.offset, image.offset + math.prod(image.shape))
    }


def find_token_entries(
    tokens: Mapping[str, Entities], inputs: int, pixels: set[int]
) -> list[list[list[int]]]:
    """Return the indices of the entries of each entity, for each kind in the order of names.

    Raises ValueError if tokens overlap each other or `pixels`, or reach beyond `inputs` entries.
    """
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
