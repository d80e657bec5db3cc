"""Generates the JSON Schema for editors: `python -m algatross.config.json_schema`.

The schema describes files as they are written, with their short forms. A file may extend another,
so no key is required, and any key may be `null`, which removes it.
"""

import json
from copy import deepcopy
from typing import Any

from algatross.config import registry
from algatross.config.schema import Config, ResumeConfig

_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^[-+]?[0-9_.]+([eE][-+]?[0-9]+)?$"}
_SHORT_FORMS = {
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


def build_schema() -> dict[str, Any]:
    """Return the JSON Schema of a config file or a resume file."""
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
    blocks = {name: _allow_short_forms(block) for name, block in schema.pop("$defs").items()}
    for name, bare in _SHORT_FORMS.items():
        blocks[name] = {"anyOf": [bare, blocks[name]]}
    entry = deepcopy(blocks["Reference"])
    entry["anyOf"][1]["properties"]["weight"] = _allow_null({"type": "number", "gt": 0})
    blocks["Reference"]["anyOf"].append({"type": "array", "items": entry})
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_allow_short_forms(schema),
        "title": "Algatross config",
        "patternProperties": {r"^(x-|_|\.)": {"description": "Holds anchors."}},
        "$defs": blocks,
    }


def _allow_short_forms(node: dict[str, Any]) -> dict[str, Any]:
    """Widen a part of pydantic's schema to all the ways in which a user may write it."""
    node = {_LIMITS.get(k, k): x for k, x in node.items() if k not in ("title", "required")}
    about = {key: node.pop(key) for key in ("description", "default", "examples") if key in node}
    if "description" in about:
        about["description"] = " ".join(about["description"].split())
    if "$ref" in node and isinstance(about.get("default"), dict):
        del about["default"]  # Each of the block's keys states its own.
    if "properties" in node:
        node["properties"] = {name: _allow_null(x) for name, x in node["properties"].items()}
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _allow_null(node["additionalProperties"])
    if "anyOf" in node:
        node["anyOf"] = [
            form for each in node["anyOf"] for form in _list_forms(_allow_short_forms(each))
        ]
    kind = node.get("type")
    if kind == "array":
        item = _allow_short_forms(node.get("items", {}))
        node = {"anyOf": [{**node, "items": item}, *_list_forms(item)]}
    elif kind in ("number", "integer"):  # YAML 1.1 readers take 3e-4 for text.
        node = {"anyOf": [node, _NUMBER_AS_TEXT]}
    elif kind == "string" and "enum" not in node:
        node["type"] = ["string", "number"]
    return about | node


def _list_forms(node: dict[str, Any]) -> list[Any]:
    return node["anyOf"] if node.keys() == {"anyOf"} else [node]


def _allow_null(node: dict[str, Any]) -> dict[str, Any]:
    node = _allow_short_forms(node)
    about = {key: node.pop(key) for key in ("description", "default", "examples") if key in node}
    forms = [form for form in _list_forms(node) if form != {"type": "null"}]
    return about | {"anyOf": [*forms, {"type": "null"}]}


def format_schema() -> str:
    """Return the text of `schema.json`."""
    return json.dumps(build_schema(), indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    print(format_schema(), end="")
