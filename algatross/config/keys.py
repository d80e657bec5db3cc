"""What the schema says about the key at any place in a config."""

import types
import typing
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from algatross.core.errors import Key

ANY_NAME = "*"


def _bare(annotation: Any) -> Any:
    """Without its constraints, and without `| None`."""
    if typing.get_origin(annotation) in (typing.Annotated, typing.Union, types.UnionType):
        return _bare(typing.get_args(annotation)[0])
    return annotation


def is_model(annotation: Any, base: type = BaseModel) -> bool:
    plain = isinstance(annotation, type) and typing.get_origin(annotation) is None
    return plain and issubclass(annotation, base)


def is_list(annotation: Any) -> bool:
    return typing.get_origin(annotation) is tuple


def is_block(annotation: Any) -> bool:
    return is_model(annotation) or typing.get_origin(annotation) is dict


def item_type(annotation: Any) -> Any:
    """The type of a list's items. Anything else is its own."""
    return _bare(typing.get_args(annotation)[0]) if is_list(annotation) else annotation


def type_at(model: Any, key: Key) -> Any:
    """The type of the value at `key`: `Any` inside `params`, and None if there is no such key."""
    for part in key:
        model = item_type(model)  # A single item may stand for a list of one.
        if isinstance(part, int) or model is Any:
            continue
        if typing.get_origin(model) is dict:
            model = _bare(typing.get_args(model)[1])
        elif is_model(model) and part in model.model_fields:
            model = _bare(model.model_fields[part].annotation)
        else:
            return None
    return model


def fields_at(model: type[BaseModel], key: Key) -> dict[str, FieldInfo]:
    """The settings of the block at `key`. There are none where users choose the names."""
    block = item_type(type_at(model, key))
    return block.model_fields if is_model(block) else {}


def find_parent_blocks(model: type[BaseModel], name: str) -> list[Key]:
    """Every place where `name` is a setting, the shallowest first."""
    return sorted((key for key in _all_keys(model) if key[-1] == name), key=len)


@cache
def _all_keys(model: type[BaseModel]) -> tuple[Key, ...]:
    def below(key: Key) -> Iterator[Key]:
        if typing.get_origin(type_at(model, key)) is dict:
            yield from below((*key, ANY_NAME))
        for name in fields_at(model, key):
            yield (*key, name)
            yield from below((*key, name))

    return tuple(below(()))
