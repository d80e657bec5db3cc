"""The JSON Schema for editors: `python -m algatross.config.json_schema`.

It describes files as they are written, with their short forms. Since a file may extend another,
it requires no key, and takes `null`, which removes one, for any.
"""

import json
from typing import Any

from algatross.config import registry
from algatross.config.schema import Config, ResumeConfig

_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$"}
_BARE = {
    **{name: {"type": "string"} for name in ("Component", "Algorithm")},
    **{
        f"{x}Config": {"type": "string"}
        for x in ("Selection", "Variation", "Migration", "Topology")
    },
    "EnvConfig": {"type": "string", "examples": list(registry.BUILT_IN["env"])},
    "WarmStart": {"type": "string"},
    "Objective": {"enum": ["max", "min"]},
    "Reference": {"enum": ["random", "scripted"]},
}
_LIMITS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


def json_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    schema["properties"] |= ResumeConfig.model_json_schema()["properties"]
    schema["properties"]["algorithm"]["examples"] = [
        *registry.WHOLE_RUNS,
        *registry.BUILT_IN["algorithm"],
    ]
    schema["properties"]["extends"] = {
        "description": "Files to merge this one over, or `preset:name` or `example:name`.",
        "type": "array",
        "items": {"type": "string"},
    }
    blocks = {name: _as_written(block) for name, block in schema.pop("$defs").items()}
    for name, bare in _BARE.items():
        blocks[name] = {"anyOf": [bare, blocks[name]]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_as_written(schema),
        "title": "Algatross config",
        "patternProperties": {r"^(x-|_|\.)": {"description": "Holds anchors."}},
        "$defs": blocks,
    }


def _as_written(node: dict[str, Any]) -> dict[str, Any]:
    node = {_LIMITS.get(k, k): x for k, x in node.items() if k not in ("title", "required")}
    about = {key: node.pop(key) for key in ("description", "default", "examples") if key in node}
    if "description" in about:
        about["description"] = " ".join(about["description"].split())
    if "$ref" in node and isinstance(about.get("default"), dict):
        del about["default"]  # Each of the block's keys states its own.
    if "properties" in node:
        node["properties"] = {name: _or_null(x) for name, x in node["properties"].items()}
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _or_null(node["additionalProperties"])
    if "anyOf" in node:
        node["anyOf"] = [form for each in node["anyOf"] for form in _forms(_as_written(each))]
    kind = node.get("type")
    if kind == "array":
        item = _as_written(node.get("items", {}))
        node = {"anyOf": [{**node, "items": item}, *_forms(item)]}
    elif kind in ("number", "integer"):  # YAML 1.1 readers take 3e-4 for text.
        node = {"anyOf": [node, _NUMBER_AS_TEXT]}
    elif kind == "string" and "enum" not in node:
        node["type"] = ["string", "number"]
    return about | node


def _forms(node: dict[str, Any]) -> list[Any]:
    return node["anyOf"] if node.keys() == {"anyOf"} else [node]


def _or_null(node: dict[str, Any]) -> dict[str, Any]:
    node = _as_written(node)
    about = {key: node.pop(key) for key in ("description", "default", "examples") if key in node}
    forms = [form for form in _forms(node) if form != {"type": "null"}]
    return about | {"anyOf": [*forms, {"type": "null"}]}


def text() -> str:
    return json.dumps(json_schema(), indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    print(text(), end="")
