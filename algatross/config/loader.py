"""Turns files, dicts and `--set` overrides into a checked config.

Settings are first read into a tree of nodes, each of which knows where it was written. Trees are
merged and overridden, and only then validated, so an error can name its file, line and key.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from algatross.config.base import Component, ComponentSettings
from algatross.config.environment import EnvConfig
from algatross.config.evolution import Algorithm
from algatross.config.goals import Objective, Reference, WarmStart
from algatross.config.keys import (
    get_fields,
    get_item_type,
    get_type_at,
    is_block,
    is_list,
    is_model,
)
from algatross.config.messages import explain_error, explain_unknown_key
from algatross.config.schema import DEFAULT_EPOCHS, Config, ResumeConfig
from algatross.config.shipped import list_shipped_files
from algatross.config.yaml_io import MAX_BYTES, Node, parse_scalar, parse_yaml, read_yaml
from algatross.core.errors import ConfigError, InputError, Key, describe_unknown

ConfigSource = str | PathLike[str] | Mapping[str, Any]
Model = TypeVar("Model", bound=BaseModel)
MAX_EXTENDS = 16
MAX_FILES = 64
# A top-level key with one of these prefixes is not a setting. It only holds YAML anchors.
_ANCHOR_PREFIXES = ("x-", "_", ".")
# The field that a bare word stands for, in each kind of block that can be written as one.
_BARE_FIELDS: dict[type, str] = {
    **dict.fromkeys((Component, ComponentSettings, EnvConfig), "name"),
    Objective: "goal",
    WarmStart: "run",
}


def read_tree(source: ConfigSource) -> Node:
    """Read a YAML file or a dict, and merge it over whatever it extends."""
    if isinstance(source, Mapping):
        return merge_extends(Node.of(source, "config"), Path(), ())
    if not isinstance(source, str | PathLike):
        raise InputError(f"A config is the path of a YAML file or a dict, not {source!r:.60}.")
    path = _expand_user(source)
    return merge_extends(read_yaml(path), path.parent, (path.resolve(),))


def _expand_user(path: str | PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser raises on ~unknown.


def merge_extends(
    root: Node, folder: Path, chain: tuple[Path, ...] = (), read: list[Path] | None = None
) -> Node:
    """Return a block merged over the files that its `extends` key names.

    Args:
        root: The block.
        folder: The folder in which relative paths start.
        chain: The files that led here, by which a cycle is detected.
        read: Every file that has been read so far, which counts toward the limits.
    """
    read = [] if read is None else read
    entries = {
        key: node for key, node in root.value.items() if not key.startswith(_ANCHOR_PREFIXES)
    }
    bases = entries.pop("extends", Node([], root.origin))
    tree = Node({}, root.origin)
    for base in bases.value if isinstance(bases.value, list) else [bases]:
        name = base.value if isinstance(base.value, str) else base.text
        if not name:
            raise InputError(f"{base.origin}: extends: expected the path of a YAML file.")
        kind, colon, _ = name.partition(":")
        shipped = {f"{kind}:{n}": x for n, x in list_shipped_files(kind).items()} if colon else {}
        if shipped and name not in shipped:
            raise InputError(f"{base.origin}: extends: {describe_unknown(kind, name, shipped)}")
        path = shipped.get(name) or folder / _expand_user(name)
        if not os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a long name.
            raise InputError(
                f"{base.origin}: extends: there is no file {path}. "
                "The path is relative to the file that names it."
            )
        if path.resolve() in chain or len(chain) > MAX_EXTENDS:
            raise InputError(
                f"{base.origin}: extends: {path} leads back to itself, or through more than "
                f"{MAX_EXTENDS} files. Remove one `extends`."
            )
        read.append(path)
        if len(read) > MAX_FILES or sum(each.stat().st_size for each in read) > MAX_BYTES:
            raise InputError(
                f"{base.origin}: extends: over {MAX_FILES} files or {MAX_BYTES:,} bytes are merged "
                "in all. Extend fewer."
            )
        tree = merge(
            tree, merge_extends(read_yaml(path), path.parent, (*chain, path.resolve()), read)
        )
    return merge(tree, replace(root, value=entries))


def merge(base: Node | None, over: Node, key: Key = ()) -> Node:
    """Return `over` merged onto `base`, where both are the value of `key` in a config.

    Blocks merge key by key, and `null` removes a key. Anything else replaces what was there.
    """
    base = base and _expand_short_form(base, key)
    if not (base and isinstance(base.value, dict | list)):
        return over
    if over.is_blank and get_type_at(Config, key) is not Any:
        return base
    if is_model(get_type_at(Config, key), ComponentSettings):
        over = _expand_short_form(over, key)
    both_blocks = isinstance(base.value, dict) and isinstance(over.value, dict)
    if not both_blocks or get_type_at(Config, key) is Reference:
        return over
    entries = _keep_on_rename(base, over.value.get("name"), key)
    for name, node in over.value.items():
        _put(entries, name, merge(entries.get(name), node, (*key, name)), key)
    return replace(over, value=entries)


def _keep_on_rename(block: Node, name: Node | None, key: Key) -> dict[str, Node]:
    """Return the entries of `block` that still hold once it is given this `name`.

    Parameters mean nothing to another component, so they are dropped. An environment keeps them,
    because one task may go by several names.
    """
    entries, kind = dict(block.value), get_item_type(get_type_at(Config, key))
    is_component = kind in (Component, Algorithm) or is_model(kind, ComponentSettings)
    if not (is_component and name and "name" in entries) or name.is_blank:
        return entries
    if str(entries["name"].value).lower() != str(name.value).lower():
        entries.pop("params", None)
    return entries


def _put(entries: dict[str, Node], name: str, node: Node, key: Key) -> None:
    is_null = node.value is None and not node.is_blank
    if is_null and name in entries and get_type_at(Config, (*key, name)) is not Any:
        del entries[name]
    else:
        entries[name] = node


def _expand_short_form(node: Node, key: Key) -> Node:
    """Expand `env: simple_tag` to `env: {name: simple_tag}`, so that keys can be merged into it."""
    block = get_item_type(get_type_at(Config, key))
    field = next((field for base, field in _BARE_FIELDS.items() if is_model(block, base)), None)
    return replace(node, value={field: node}) if field and isinstance(node.value, str) else node


def apply_overrides(tree: Node, overrides: Iterable[str]) -> Node:
    """Return the tree with `a.b=value` overrides applied in order. Their values are YAML."""
    for override in overrides:
        origin = f"--set {override}"
        dotted, equals, text = (part.strip() for part in override.partition("="))
        path = dotted.split(".")
        if not equals or not all(path):
            raise InputError(f"{origin}: expected key=value, such as learner.lr=3e-4.")
        if not text:
            raise InputError(f"{origin}: the value is missing. To remove the key, write null.")
        if text[0] in "[{'\"!":
            node = parse_yaml(text, origin, numbered=False)
        else:  # The value is one scalar, even if it has a # or a colon in it.
            node = Node(parse_scalar(text), origin, text)
        tree = _assign(tree, path, node, ())
    return tree


def get_top_key(override: str) -> str:
    """Return the top-level key that an override changes, such as `a` for `a.b=value`."""
    return re.split("[.=]", override)[0].strip()


def apply_value(tree: Node, dotted: str, value: Node) -> Node:
    """Return the tree with one override applied, whose value is already a node."""
    return _assign(tree, dotted.split("."), value, ())


def _assign(node: Node | None, path: list[str], new: Node, key: Key) -> Node:
    if not path:
        return merge(node, new, key)
    if node is None or node.value is None:
        node = _get_default(key, new.origin)
    node = _expand_short_form(node, key)
    name, *rest = path
    if is_list(get_type_at(Config, key)) and name.isdecimal() and not isinstance(node.value, list):
        node = replace(node, value=[] if node.value is None else [node])
    if isinstance(node.value, list):
        items = list(node.value)
        if is_list(get_type_at(Config, key)) and len(items) == 1 and not name.isdecimal():
            name, rest = "0", path
        if not name.isdecimal() or int(name) >= len(items):
            raise InputError(
                f"{new.origin}: {key[-1]} is a list of {len(items)}. "
                "Set it whole, or give a position from 0."
            )
        items[int(name)] = _assign(items[int(name)], rest, new, (*key, int(name)))
        return replace(node, value=items)
    if not isinstance(node.value, dict):
        node = Node({}, new.origin)
    if name == "info" and rest and key[-1:] in (("reward",), ("objectives",), ("reference_point",)):
        name = f"info.{rest.pop(0)}"
    entries = _keep_on_rename(node, new if name == "name" else None, key)
    _put(entries, name, _assign(entries.get(name), rest, new, (*key, name)), key)
    return replace(node, value=entries)


def _get_default(key: Key, origin: str) -> Node:
    """Return the default list or component at `key`, so that an override can set a part of it."""
    field = get_fields(Config, key[:-1]).get(str(key[-1]))
    # What a unit inherits is not the schema's default.
    if (
        field
        and key[0] not in ("islands", "mainlands")
        and isinstance(field.default, tuple | Component)
    ):
        return Node.of(field.default, origin)
    return Node(None, origin)


def _follow_key(tree: Node, key: Key) -> list[Node]:
    """Return the nodes from the root to `key`, as far as they were written."""
    trail = [tree]
    for part in key:
        value = trail[-1].value
        places = range(len(value)) if isinstance(value, list) else value
        if isinstance(places, dict | range) and part in places:
            trail.append(value[part])
        elif not isinstance(part, int):  # A single item may stand for a list of one.
            break
    return trail


@contextmanager
def locate_errors(tree: Node) -> Iterator[None]:
    """Turn a ConfigError into an InputError that says where in `tree` its key was written."""
    try:
        yield
    except ConfigError as error:
        dotted = ".".join(str(part) for part in error.key)
        where = [_follow_key(tree, error.key)[-1].origin, *([dotted] if dotted else [])]
        raise InputError(": ".join([*where, str(error)])) from error


def validate(model: type[Model], tree: Node) -> Model:
    """Return the tree as a `model`, or raise ConfigError for the first thing that is wrong."""
    tree = _tidy(model, tree, ())
    while True:
        try:
            return model.model_validate(tree.to_python())
        except ValidationError as failure:
            # A list whose only item is invalid is also reported as too short, which would mislead.
            errors = [each for each in failure.errors() if each["type"] != "too_short"]
            errors = errors or failure.errors()
        if not sum(_take_as_text(tree, error) for error in errors):
            break
    # A misspelt key explains a missing one, so it goes first.
    error = min(errors, key=lambda each: each["type"] != "extra_forbidden")
    key = tuple(part for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        raise ConfigError(_explain_unknown_key(model, key, _follow_key(tree, key)[-1]), key)
    message = explain_error(error)
    if error["type"] == "model_type" and len(names := get_fields(model, key)) <= 12:
        message += f" Its keys: {', '.join(names)}."
    raise ConfigError(message, key)


def _take_as_text(tree: Node, error: ErrorDetails) -> bool:
    """Fix an error in which text was read as a number or a boolean, and return whether it did."""
    *parents, node = _follow_key(tree, error["loc"])
    if error["type"] != "string_type" or isinstance(node.value, str | None) or node.text is None:
        return False
    siblings = parents[-1].value
    place = next(
        p for p in reversed(error["loc"]) if isinstance(p, str) != isinstance(siblings, list)
    )
    siblings[place] = Node(node.text, node.origin)
    return True


def _tidy(model: type[BaseModel], node: Node, key: Key) -> Node:
    """Copy a tree, so that no node is shared, and leave out its empty blocks.

    Text with a control character or curly quotes is refused here.
    """
    if isinstance(node.value, list):
        return replace(node, value=[_tidy(model, x, (*key, n)) for n, x in enumerate(node.value)])
    if isinstance(node.value, dict):
        fields = get_fields(model, key)
        kept = {}
        for name, child in node.value.items():
            is_container = is_block(get_type_at(model, (*key, name))) or name == "plugins"
            if not (child.value is None and name in fields and is_container):
                kept[name] = _tidy(model, child, (*key, name))
        return replace(node, value=kept)
    if isinstance(node.value, str) and get_type_at(model, key) is not Any:
        if re.search(r"[\x00-\x1f]", node.value):
            raise ConfigError(
                f"{node.value!r:.60} holds a control character. Inside double quotes a backslash "
                "starts an escape: use single quotes.",
                key,
            )
        if re.fullmatch("[“„‘].*[”“’]", node.value):
            raise ConfigError(f"{node.value} has curly quotes. Use straight ones, or none.", key)
    return replace(node)


def _explain_unknown_key(model: type[BaseModel], key: Key, node: Node) -> str:
    if model is not Config or len(key) > 1:
        return explain_unknown_key(model, key)
    if key[0] == "extends":
        return "only a file can extend another. Write this key in the file."
    if key[0] == "checkpoint_folder":
        return "this key resumes a run, and only a resume file can have it."
    if key[0] in ResumeConfig.model_fields:
        return f"'{key[0]}' belongs in a file that has a checkpoint_folder."
    holder = f" If it only holds an anchor, name it x-{key[0]}." if node.anchored else ""
    return explain_unknown_key(model, key, ["extends", *ResumeConfig.model_fields]) + holder


def to_config(tree: Node) -> Config:
    """Validate a tree as a config, and give it a number of epochs if it has no stopping point."""
    with locate_errors(tree):
        config = validate(Config, tree)
    if config.epochs is None and config.max_env_steps is None:
        return config.model_copy(update={"epochs": DEFAULT_EPOCHS})
    return config
