"""Reads YAML into a tree that remembers where each value was written, and writes YAML.

Only PyYAML's parser is used. Its constructors would read `3e-4` as text and `010` as eight, let the
second of two equal keys win, and build objects from tags.
"""

import codecs
import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from algatross.config.messages import diagnose_comma, diagnose_typing_slip
from algatross.core.errors import InputError, Key

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 100_000  # Values are counted after aliases are expanded.

_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep."
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,60}")
_FLOAT = re.compile(r"[-+]?(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)([eE][-+]?[0-9]+)?")
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("", "~", "null"), None),
    **{f"{sign}.inf": float(f"{sign}inf") for sign in ("", "+", "-")},
    ".nan": float("nan"),
}
_STANDARD = "tag:yaml.org,2002:"
_PLAIN_TAGS = {
    None,
    "!",
    *(_STANDARD + name for name in ("str", "int", "float", "bool", "null", "map", "seq")),
}


class _IntegerKey(str):
    """A key that was written as an integer. It stays an integer inside a component's parameter."""


@dataclass(frozen=True)
class Node:
    """One value of a config, with the place where it was written."""

    value: Any
    """A scalar, a list of nodes or a dict of nodes."""
    origin: str
    """Where the value was written, such as `config.yml:12`."""
    text: str | None = None
    """A scalar as it was written, for settings that are text even if they look like numbers."""
    size: int = 1
    """The number of values in this subtree, once its aliases are expanded."""
    height: int = 0
    """The number of levels below this node."""
    anchored: bool = False
    """Whether the value has a YAML anchor."""

    @classmethod
    def of(cls, data: Any, origin: str, key: Key = (), seen: Iterator[int] | None = None) -> "Node":
        """Make a tree from Python values, or raise InputError for any that YAML cannot hold."""
        if next(seen := seen or itertools.count()) > MAX_VALUES:
            raise InputError(f"{origin}: {key[0]}: the config holds over {MAX_VALUES:,} values.")
        if len(key) > MAX_DEPTH:
            raise InputError(f"{origin}: {key[0]}: {_TOO_DEEP}")
        data = _to_builtin(data)
        if isinstance(data, Mapping):
            named = {
                _make_key(str(_to_builtin(k)), _to_builtin(k)): item for k, item in data.items()
            }
            return cls(
                {k: cls.of(item, origin, (*key, k), seen) for k, item in named.items()}, origin
            )
        if isinstance(data, list | tuple | range):
            return cls(
                [cls.of(item, origin, (*key, n), seen) for n, item in enumerate(data)], origin
            )
        if not isinstance(data, str | int | float | None):
            raise InputError(
                f"{origin}: {'.'.join(map(str, key))}: {data!r:.60} cannot be saved with a run. "
                "Use text, numbers, lists and dicts; name a class as 'module:Class'."
            )
        return cls(data, origin, str(data) if isinstance(data, int) else None)

    @property
    def is_blank(self) -> bool:
        """Whether nothing follows its key, as when a block's lines are all commented out."""
        return self.value is None and self.text == ""

    def to_python(self, below_params: int = 0) -> Any:
        """Return the tree as dicts, lists and scalars.

        `below_params` is this node's depth under a `params` key, where integer keys stay integers.
        """
        if isinstance(self.value, dict):
            entries = {}
            for key, node in self.value.items():
                is_integer = isinstance(key, _IntegerKey) and below_params > 1
                depth = below_params + (below_params > 0 or key == "params")
                entries[parse_scalar(key) if is_integer else str(key)] = node.to_python(depth)
            return entries
        if isinstance(self.value, list):
            return [node.to_python(below_params) for node in self.value]
        return self.value


def _to_builtin(data: Any) -> Any:
    if isinstance(data, Enum):
        return _to_builtin(data.value)
    if isinstance(data, BaseModel):
        return data.model_dump(exclude_unset=True)
    if isinstance(data, str | os.PathLike):
        return str(os.fspath(data))
    return data.tolist() if hasattr(type(data), "tolist") else data  # A NumPy or torch value.


def _make_key(text: str, value: Any) -> str:
    return _IntegerKey(text) if type(value) is int else text


def parse_scalar(text: str) -> Any:
    """Return the value of an unquoted scalar: None, a boolean, a number or else the text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(text):
        return int(digits)
    if match := _FLOAT.fullmatch(text):
        number = float(digits)
        if match[1] and 1 <= abs(number) < 2**53 and (exact := Decimal(digits)) % 1 == 0:
            return int(exact)  # 1e6 is often a count, and an int also serves as a float.
        return number if math.isfinite(number) else text  # The run name 12e45678 stays text.
    return text


def read_yaml(path: Path) -> Node:
    """Read a file of `key: value` lines, or raise InputError."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{path}: cannot be read ({cause}). Check the path.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES:,} bytes, too large for a config.")
    root = parse_yaml(content, str(path))
    if root.value is None:
        raise InputError(f"{path}: the file is empty. A config needs at least an `env`.")
    if not isinstance(root.value, dict):
        raise InputError(
            f"{root.origin}: expected `key: value` lines, with a space after the colon."
        )
    return root


def parse_yaml(content: bytes | str, name: str, numbered: bool = True) -> Node:
    """Parse one YAML document. Each origin is `name`, with a line number if `numbered`."""
    events = yaml.parse(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    composer = _Composer(events, name, numbered)
    try:
        return composer.read_document()
    except yaml.reader.ReaderError:
        raise InputError(
            f"{name}: is not UTF-8 or UTF-16 text, or holds a control character. Save it as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise composer.make_error(*_diagnose(error, content)) from None


def _diagnose(error: yaml.MarkedYAMLError, content: bytes | str) -> tuple[Any, str]:
    """Return the place of a syntax error, which may be above where parsing stopped, and advice."""
    mark: Any = error.problem_mark
    begun, problem = error.context_mark, str(error.problem)
    if "escape" in problem or "hexdecimal" in problem:
        return mark, "a backslash inside double quotes starts an escape. Use single quotes."
    if isinstance(content, bytes):
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        content = content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    lines = content.splitlines()
    if begun and "simple key" in str(error.context):
        mark, begun = begun, None
    suspects = [mark.line]
    # A line with no `: ` is read as text, and the parser trips on the key that follows.
    if "mapping values" in problem or "expected key" in problem:
        written = [n for n, line in enumerate(lines[: mark.line]) if line.split("#")[0].strip()]
        suspects += written[-1:]
    for number in suspects:
        if number < len(lines) and (advice := diagnose_typing_slip(lines[number])):
            return yaml.Mark("", 0, number, 0, None, 0), advice
    context = f" ({error.context}, from line {begun.line + 1})" if begun else ""
    return mark, f"{problem}{context}. Check the indentation, quotes and brackets."


class _Composer:
    """Builds nodes from the parser's events, and enforces the limits on depth and size."""

    def __init__(self, events: Iterator[Any], name: str, numbered: bool) -> None:
        self._events, self._name, self._numbered = events, name, numbered
        self._anchors: dict[str, Node] = {}

    def format_origin(self, mark: Any) -> str:
        return f"{self._name}:{mark.line + 1}" if self._numbered else self._name

    def make_error(self, mark: Any, message: str) -> InputError:
        return InputError(f"{self.format_origin(mark)}: {message}")

    def read_document(self) -> Node:
        root = Node(None, self._name)
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._read_node(next(self._events), 0)
                if node.value is not None and root.value is not None:
                    raise self.make_error(
                        event.start_mark, "a second document begins. Remove this `---`."
                    )
                root = root if node.value is None else node
        return root

    def _read_node(self, event: Any, depth: int) -> Node:
        mark = event.start_mark
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self.make_error(
                    mark, f"*{event.anchor} has no finished anchor &{event.anchor} above it."
                )
            return self._anchors[str(event.anchor)]
        if event.tag not in _PLAIN_TAGS:
            tag = event.tag.replace(_STANDARD, "!!")
            raise self.make_error(
                mark, f"the tag {tag} is refused. Write plain values; name a class as module:Class."
            )
        if depth > MAX_DEPTH:
            raise self.make_error(mark, _TOO_DEEP)
        if isinstance(event, yaml.ScalarEvent):
            is_text = event.tag in ("!", _STANDARD + "str") or (event.style and event.tag is None)
            node = Node(
                event.value if is_text else parse_scalar(event.value),
                self.format_origin(mark),
                event.value,
            )
        else:
            value: Any
            if isinstance(event, yaml.MappingStartEvent):
                value = self._read_mapping(depth)
                children = value.values()
            else:
                value = children = [
                    self._read_node(item, depth + 1) for item in self._iterate_until_end()
                ]
            size = 1 + sum(child.size for child in children)
            height = 1 + max((child.height for child in children), default=0)
            node = Node(value, self.format_origin(mark), size=size, height=height)
            if height > MAX_DEPTH:  # Aliases can nest what was written flat.
                raise self.make_error(mark, _TOO_DEEP)
            if node.size > MAX_VALUES:
                raise self.make_error(
                    mark, f"this holds over {MAX_VALUES:,} values once aliases are expanded."
                )
        if event.anchor:
            node = self._anchors[event.anchor] = replace(node, anchored=True)
        return node

    def _iterate_until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _read_mapping(self, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        lines: dict[str, int] = {}
        previous: Any = None
        for event in self._iterate_until_end():
            mark = event.start_mark
            written = self._read_node(event, depth + 1)
            if written.text is None:
                raise self.make_error(mark, "a key must be a word, not a list or a block.")
            key = _make_key(written.text, written.value)
            before, previous = previous, next(self._events)
            node = self._read_node(previous, depth + 1)
            # In `{lr: 0,001}` the comma starts a new key, which has no value.
            end: Any = before.end_mark if isinstance(before, yaml.ScalarEvent) else None
            adjoins = end is not None and end.index + 1 == mark.index
            if adjoins and node.is_blank and (advice := diagnose_comma(f"{before.value},{key}")):
                raise self.make_error(mark, f"{[*lines][-1]}: {advice}")
            if key in lines:
                cure = "Write <<: [*first, *second]." if key == "<<" else "Remove one."
                raise self.make_error(
                    mark,
                    f"'{key}' is given twice, on lines {lines[key]} and {mark.line + 1}. {cure}",
                )
            if key == "<<" and not getattr(event, "style", None):
                for base in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(base.value, dict):
                        raise self.make_error(
                            mark, "`<<` merges blocks of `key: value` lines only."
                        )
                    merged = merged | {k: v for k, v in base.value.items() if k not in merged}
            else:
                own[key] = replace(node, origin=self.format_origin(mark))
            lines[key] = mark.line + 1
        return merged | own


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Other readers take 12e45678 for a number, so whatever has that form is quoted.
        quote = "'" if text.lower() in _WORDS or _FLOAT.fullmatch(text) else None
        return self.represent_scalar(
            _STANDARD + "str", str(text), quote if text.isprintable() else '"'
        )

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, _Dumper.represent_text)


def dump_yaml(data: Any) -> str:
    """Return text that `parse_yaml` reads back as `data`."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
