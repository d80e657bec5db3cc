"""From files, dicts and `--set` to a checked config, with errors that name file, line and key."""

import typing
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from algatross.config.messages import explain
from algatross.config.schema import DEFAULT_EPOCHS, Config, ResumeConfig
from algatross.config.yaml_io import Node, parse_yaml, read_yaml
from algatross.errors import ConfigError, InputError, Key, unknown

ConfigSource = str | PathLike[str] | Mapping[str, Any]
Model = TypeVar("Model", bound=BaseModel)
MAX_EXTENDS = 16
PRESETS = Path(__file__).with_name("presets")
_COMPONENTS = ("env", "actor", "critic", "archive", "descriptor", "emitters")


def read_tree(source: ConfigSource) -> Node:
    """A file or a dict, merged over whatever it extends."""
    if isinstance(source, Mapping):
        return _extended(Node.of(source, "config"), Path(), ())
    path = Path(source).expanduser()
    return _extended(read_yaml(path), path.parent, (path.resolve(),))


def _extended(root: Node, folder: Path, chain: tuple[Path, ...]) -> Node:
    # Keys that start with x- only hold anchors.
    entries = {key: node for key, node in root.value.items() if not key.startswith("x-")}
    bases = entries.pop("extends", Node([], root.origin))
    tree = Node({}, root.origin)
    for base in bases.value if isinstance(bases.value, list) else [bases]:
        name = base.value if isinstance(base.value, str) else base.text
        if not name:
            raise InputError(f"{base.origin}: extends: expected the path of a YAML file.")
        presets = {f"preset:{file.stem}": file for file in sorted(PRESETS.glob("*.yml"))}
        if name.startswith("preset:") and name not in presets:
            raise InputError(f"{base.origin}: extends: {unknown('preset', name, presets)}")
        path = presets.get(name) or folder / Path(name).expanduser()
        if path.resolve() in chain or len(chain) > MAX_EXTENDS:
            raise InputError(
                f"{base.origin}: extends: {path} leads back to itself, or through more than "
                f"{MAX_EXTENDS} files. Remove one `extends`."
            )
        if not path.is_file():
            raise InputError(
                f"{base.origin}: extends: there is no file {path}. "
                "The path is relative to the file that names it."
            )
        tree = merge(tree, _extended(read_yaml(path), path.parent, (*chain, path.resolve())))
    return merge(tree, replace(root, value=entries))


def merge(base: Node | None, over: Node, key: Key = ()) -> Node:
    """Blocks merge key by key, and `null` removes a key. Anything else replaces what was there."""
    base = base and _long_form(base, key)
    is_reference = key[-2:-1] in (("opponents",), ("eval_opponents",))
    if is_reference or not (base and isinstance(base.value, dict) and isinstance(over.value, dict)):
        return over
    entries = dict(base.value)
    for name, node in over.value.items():
        _put(entries, name, merge(entries.get(name), node, (*key, name)), key)
    return replace(over, value=entries)


def _put(entries: dict[str, Node], name: str, node: Node, key: Key) -> None:
    if node.value is None and name in entries and "params" not in key:
        del entries[name]
    else:
        entries[name] = node


def _long_form(node: Node, key: Key) -> Node:
    """`env: simple_tag` as `env: {name: simple_tag}`, so that more can be merged into it."""
    if isinstance(node.value, str) and key and "params" not in key:
        if key[-2:-1] == ("objectives",):
            return replace(node, value={"goal": node})
        if key[-1] in _COMPONENTS or key[-2:-1] == ("emitters",):
            return replace(node, value={"name": node})
    return node


def with_overrides(tree: Node, overrides: Iterable[str]) -> Node:
    """Apply `a.b=value` settings, whose values are YAML."""
    for override in overrides:
        origin = f"--set {override}"
        dotted, equals, text = override.partition("=")
        path = dotted.strip().split(".")
        if not equals or not all(path):
            raise InputError(f"{origin}: expected key=value, such as learner.lr=3e-4.")
        tree = _assign(tree, path, parse_yaml(text, origin, numbered=False), ())
    return tree


def _assign(node: Node | None, path: list[str], new: Node, key: Key) -> Node:
    if not path:
        return merge(node, new, key)
    node = _long_form(node, key) if node else Node({}, new.origin)
    name, *rest = path
    if key[-1:] == ("emitters",) and name.isdigit() and not isinstance(node.value, list):
        node = replace(node, value=[node if node.value else Node("gaussian", new.origin)])
    if isinstance(node.value, list):
        if not name.isdigit() or int(name) >= len(node.value):
            raise InputError(
                f"{new.origin}: {key[-1]} is a list of {len(node.value)}. "
                "Set it whole, or give a position from 0."
            )
        items = list(node.value)
        items[int(name)] = _assign(items[int(name)], rest, new, (*key, int(name)))
        return replace(node, value=items)
    if name == "info" and rest and key[-1:] in (("reward",), ("objectives",), ("reference_point",)):
        name = f"info.{rest.pop(0)}"
    entries = dict(node.value) if isinstance(node.value, dict) else {}
    _put(entries, name, _assign(entries.get(name), rest, new, (*key, name)), key)
    return replace(node, value=entries)


def _trail(tree: Node, key: Key) -> list[Node]:
    """The nodes from the root to `key`, as far as they were written."""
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
def located(tree: Node) -> Iterator[None]:
    """Add the file, line and key to a ConfigError."""
    try:
        yield
    except ConfigError as error:
        dotted = ".".join(str(part) for part in error.key)
        where = [_trail(tree, error.key)[-1].origin, *([dotted] if dotted else [])]
        raise InputError(": ".join([*where, str(error)])) from error


def validate(model: type[Model], tree: Node) -> Model:
    """Raises ConfigError, with the key, for the first thing that is wrong."""
    tree = _copy(tree, ())
    while True:
        try:
            return model.model_validate(tree.plain())
        except ValidationError as failure:
            errors = failure.errors()
        # A misspelt key explains a missing one, so it goes first.
        error = min(errors, key=lambda each: each["type"] != "extra_forbidden")
        key = tuple(part for part in error["loc"] if part != "[key]")
        *parents, node = _trail(tree, key)
        if error["type"] == "extra_forbidden":
            raise ConfigError(_unknown_key(model, key), key)
        is_text = isinstance(node.value, str) or node.value is None
        if error["type"] != "string_type" or is_text or node.text is None:
            raise ConfigError(explain(error), key)
        # Text that looked like a number or a truth value: take it as it was written.
        siblings = parents[-1].value
        places = siblings if isinstance(siblings, dict) else range(len(siblings))
        siblings[next(p for p in places if siblings[p] is node)] = Node(node.text, node.origin)


def _copy(node: Node, key: Key) -> Node:
    """A tree with no shared nodes, less the blocks whose lines have all been commented out."""
    if isinstance(node.value, list):
        return replace(node, value=[_copy(item, key) for item in node.value])
    if isinstance(node.value, dict):
        kept = {
            name: _copy(child, (*key, name))
            for name, child in node.value.items()
            if not (
                child.text == "" and child.value is None and name in _BLOCKS and "params" not in key
            )
        }
        return replace(node, value=kept)
    return replace(node)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)


def _all_keys(model: type[BaseModel], prefix: Key = ()) -> Iterator[tuple[Key, Any]]:
    for name, field in model.model_fields.items():
        yield (*prefix, name), field.annotation
        for inner in _models_in(field.annotation):
            by_name = typing.get_origin(field.annotation) in (dict, tuple)
            yield from _all_keys(inner, (*prefix, name, *(["*"] if by_name else [])))


_BLOCKS = {"plugins"} | {
    key[-1]
    for key, annotation in _all_keys(Config)
    if typing.get_origin(annotation) is dict or any(_models_in(annotation))
}


def _unknown_key(model: type[BaseModel], key: Key) -> str:
    keys = [each for each, _ in _all_keys(model)]
    siblings = [
        each[-1]
        for each in keys
        if len(each) == len(key)
        and all(a in (b, "*") for a, b in zip(each[:-1], key, strict=False))
    ]
    if model is Config and len(key) == 1:
        siblings += ["extends", *ResumeConfig.model_fields]
    name = str(key[-1])
    if ":" in name:
        return "a colon needs a space after it."
    if len(key) == 1 and name in siblings:
        return f"'{name}' belongs in a file that has a checkpoint_folder."
    homes = sorted((each for each in keys if each[-1] == name), key=len)
    elsewhere = f" '{name}' belongs at {'.'.join(map(str, homes[0]))}." if homes else ""
    if not homes and "params" in siblings:
        elsewhere = " A parameter belongs under `params`."
    return unknown("key", name, siblings) + elsewhere


def to_config(tree: Node) -> Config:
    with located(tree):
        config = validate(Config, tree)
    if config.epochs is None and config.max_env_steps is None:
        return config.model_copy(update={"epochs": DEFAULT_EPOCHS})
    return config
