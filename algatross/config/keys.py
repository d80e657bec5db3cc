"""Looks up the type and the fields that the schema gives to any key of a config."""

import types
import typing
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from algatross.core.errors import Key

ANY_NAME = "*"
"""In a key, this stands for a name that the user chooses, such as an island's."""


def _unwrap(annotation: Any) -> Any:
    """Return the type without its constraints, and without `| None`."""
    if typing.get_origin(annotation) in (typing.Annotated, typing.Union, types.UnionType):
        return _unwrap(typing.get_args(annotation)[0])
    return annotation


def is_model(annotation: Any, base: type = BaseModel) -> bool:
    """Return whether the annotation is a subclass of `base`."""
    is_class = isinstance(annotation, type) and typing.get_origin(annotation) is None
    return is_class and issubclass(annotation, base)


def is_list(annotation: Any) -> bool:
    """Return whether a value of this type is written as a YAML list."""
    return typing.get_origin(annotation) is tuple


def is_block(annotation: Any) -> bool:
    """Return whether a value of this type is written as `key: value` lines."""
    return is_model(annotation) or typing.get_origin(annotation) is dict


def get_item_type(annotation: Any) -> Any:
    """Return the type of a list's items. Any other type is returned as it is."""
    return _unwrap(typing.get_args(annotation)[0]) if is_list(annotation) else annotation


def get_type_at(model: Any, key: Key) -> Any:
    """Return the type at `key`. It is `Any` inside `params`, and None if there is no such key."""
    for part in key:
        model = get_item_type(model)  # A single item may stand for a list of one.
        if isinstance(part, int) or model is Any:
            continue
        if typing.get_origin(model) is dict:
            model = _unwrap(typing.get_args(model)[1])
        elif is_model(model) and part in model.model_fields:
            model = _unwrap(model.model_fields[part].annotation)
        else:
            return None
    return model


def get_fields(model: type[BaseModel], key: Key) -> dict[str, FieldInfo]:
    """Return the settings of the block at `key`. There are none where users choose the names."""
    block = get_item_type(get_type_at(model, key))
    return block.model_fields if is_model(block) else {}


def find_parent_blocks(model: type[BaseModel], name: str) -> list[Key]:
    """Return every full key that ends in the setting `name`, with the shallowest first."""
    return sorted((key for key in _list_keys(model) if key[-1] == name), key=len)


@cache
def _list_keys(model: type[BaseModel]) -> tuple[Key, ...]:
    def walk(key: Key) -> Iterator[Key]:
        if typing.get_origin(get_type_at(model, key)) is dict:
            yield from walk((*key, ANY_NAME))
        for name in get_fields(model, key):
            yield (*key, name)
            yield from walk((*key, name))

    return tuple(walk(()))
