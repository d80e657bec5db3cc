"""Generates the config reference from the schema: `python -m algatross.config.reference`."""

import inspect
import json
import typing
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from algatross.config import registry
from algatross.config.base import Component
from algatross.config.baselines import SweepSettings
from algatross.config.evolution import (
    Algorithm,
    IslandSettings,
    LearningSettings,
    MainlandSettings,
    Overrides,
)
from algatross.config.goals import Reference, WarmStart
from algatross.config.operations import MonitoringSettings
from algatross.config.schema import (
    ArchipelagoSettings,
    CoevolutionSettings,
    ResumeConfig,
    RunSettings,
    SingleTeamSettings,
)


def _describe_algorithm_defaults() -> str:
    return " ".join(
        f"Under `{algorithm}` these defaults differ: "
        + ", ".join(f"`{key}: {json.dumps(x)}`".replace('"', "") for key, x in blocks.items())
        + "."
        for algorithm, blocks in registry.ALGORITHM_DEFAULTS.items()
    )


_ISLANDS = (
    "Set these at the top level for every island, or inside one island for it alone.\n\n"
    "A config that names no `islands` gets [small ones](configuration.md#default-islands), for "
    "which four defaults differ from this table: `archive_size: 6`, `fitness_episodes: 8`, "
    "`seats: all`, and one candidate in each iteration in place of four (a `gaussian` emitter with "
    "`batch_size: 1`)."
)
_MAINLANDS = "Set these at the top level for every mainland, or inside one mainland for it alone."
_SECTIONS: dict[str, tuple[type[BaseModel], str]] = {
    "The run": (RunSettings, ""),
    "Monitoring": (MonitoringSettings, ""),
    "Learning": (LearningSettings, "An island or a mainland may override each of these."),
    "Single-team learners": (SingleTeamSettings, ""),
    "MO-AIM": (ArchipelagoSettings, ""),
    "Islands": (IslandSettings, _ISLANDS),
    "Mainlands": (MainlandSettings, _MAINLANDS),
    "Co-evolution": (CoevolutionSettings, ""),
    "Multi-objective baselines": (
        SweepSettings,
        "`momappo` and `nsga2` also read `mainlands`. " + _describe_algorithm_defaults(),
    ),
}
_SHARED = {*IslandSettings.model_fields, *MainlandSettings.model_fields}
_SUPPLIED = {"num_worlds", "device", "inputs", "outputs", "images", "gain", "hidden", "activation"}
_LIMITS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


@dataclass(frozen=True)
class Setting:
    """One row of the reference: a dotted key, its field, and whether it holds further keys."""

    key: str
    field: FieldInfo
    is_block: bool


def iterate_settings() -> Iterator[Setting]:
    """Yield every key of a config once, in the order of the reference."""
    for model, _ in _SECTIONS.values():
        yield from _iterate_section(model)


def _iterate_section(model: type[BaseModel]) -> Iterator[Setting]:
    extends = model is not LearningSettings and issubclass(model, LearningSettings)
    return _walk(model, "", LearningSettings.model_fields if extends else ())


def _walk(model: type[BaseModel], prefix: str, skip: Collection[str]) -> Iterator[Setting]:
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        by_name = typing.get_origin(field.annotation) is dict
        inner: Any = typing.get_args(field.annotation)[1] if by_name else field.annotation
        inner = WarmStart if WarmStart in typing.get_args(inner) else inner
        is_block = (
            inspect.isclass(inner)
            and issubclass(inner, BaseModel)
            and inner not in (Component, Algorithm, Reference)
        )
        yield Setting(prefix + name, field, is_block)
        if is_block:
            shared = _SHARED if issubclass(inner, Overrides) else ()
            yield from _walk(inner, f"{prefix}{name}.{'<name>.' if by_name else ''}", shared)


def _format_value(value: Any) -> str:
    if isinstance(value, tuple) and value:
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, Component):
        return value.name
    return json.dumps(to_jsonable_python(value)).replace('"', "")


def _iterate_constraints(annotation: Any) -> Iterator[str]:
    """Yield the choices and the limits that an annotation sets."""
    if typing.get_origin(annotation) is Literal:
        yield from (f"`{each}`" for each in typing.get_args(annotation))
    elif typing.get_origin(annotation) is not dict:
        for part in (*typing.get_args(annotation), *getattr(annotation, "metadata", ())):
            yield from _iterate_constraints(part)
        yield from (
            f"{sign} {getattr(annotation, n)}"
            for n, sign in _LIMITS.items()
            if hasattr(annotation, n)
        )


def _format_table(rows: Iterator[Setting]) -> list[str]:
    lines = ["| Key | Default | Values | Meaning |", "|---|---|---|---|"]
    for row in rows:
        field = row.field
        default = (
            "required"
            if field.is_required()
            else f"`{_format_value(field.get_default(call_default_factory=True))}`"
        )
        values = ", ".join([*_iterate_constraints(field.annotation), *_iterate_constraints(field)])
        meaning = " ".join((field.description or "").split())
        lines.append(f"| `{row.key}` | {'' if row.is_block else default} | {values} | {meaning} |")
    return [*lines, ""]


def _format_components() -> list[str]:
    lines = ["| Slot | Name | `params` and their defaults | What it is |", "|---|---|---|---|"]
    slots: list[registry.ComponentSlot] = [
        s for s in typing.get_args(registry.ComponentSlot) if s != "algorithm"
    ]
    for slot, name in [(s, n) for s in slots for n in registry.BUILT_IN[s]]:
        target = registry.find(slot, name, ())
        params = [
            f"`{each.name}`"
            if each.default is each.empty
            else f"`{each.name}: {_format_value(each.default)}`"
            for each in inspect.signature(target).parameters.values()
            if each.name not in _SUPPLIED and each.name not in ("measure_dim", "common")
        ]
        summary = " ".join((inspect.getdoc(target) or "").partition("\n\n")[0].split())
        lines.append(f"| {slot} | `{name}` | {', '.join(params)} | {summary} |")
    return [*lines, ""]


def format_reference() -> str:
    """Return the text of `docs/config-reference.md`."""
    lines = [
        "# Config reference",
        "",
        "Generated by `python -m algatross.config.reference > docs/config-reference.md`.",
        "[Configuration](configuration.md) explains files, overrides, components and opponents.",
        "[Extending the search](extending.md) shows how to write a class for a slot.",
        "",
    ]
    for title, (model, remark) in _SECTIONS.items():
        lines += [
            f"## {title}",
            "",
            *([remark, ""] if remark else []),
            *_format_table(_iterate_section(model)),
        ]
    lines += ["## Resume files", "", *_format_table(_walk(ResumeConfig, "", ()))]
    return "\n".join([*lines, "## Built-in components", "", *_format_components()])


if __name__ == "__main__":
    print(format_reference(), end="")
