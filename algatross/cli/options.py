"""Flags that several commands share, and how their texts are read."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from algatross.errors import InputError

if TYPE_CHECKING:
    from algatross.config.goals import Reference

Texts = list[str] | None
Run = Annotated[str, typer.Argument(help="A run folder, or its name in experiments/.")]
ConfigFile = Annotated[str, typer.Argument(help="A YAML file.")]
Overrides = Annotated[
    Texts, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: learner.lr=3e-4.")
]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Import the modules that the run folder names.")
]
Epoch = Annotated[int | None, typer.Option(min=0, help="By default the latest.")]
Mainland = Annotated[str | None, typer.Option(help="The mainland.")]
TeamId = Annotated[str | None, typer.Option(help="A value of front.csv's team column.")]
Prefer = Annotated[
    Texts, typer.Option(metavar="OBJECTIVE=WEIGHT", help="Pick one team: tag_score=0.8,effort=0.2.")
]
Where = Annotated[
    Texts, typer.Option(metavar="BOUND", help="Keep teams within bounds: 'effort<=50', 'tags>=2'.")
]


def preference_of(texts: Texts) -> dict[str, Any] | None:
    weights: dict[str, Any] = {}
    for text in _items(texts or ()):
        name, equals, weight = text.rpartition("=")
        if text.startswith("{"):
            weights |= _yaml(text, "--prefer")
        else:
            weights[name.strip() if equals else text] = _yaml(weight, "--prefer") if equals else 1
    return weights or None


def bounds_of(texts: Texts) -> dict[str, dict[str, Any]] | None:
    bounds: dict[str, dict[str, Any]] = {}
    for text in _items(texts or ()):
        if text.startswith("{"):
            bounds |= _yaml(text, "--where")
        elif match := re.fullmatch(r"(.+?)\s*(<=|>=|\.max=|\.min=)(.+)", text):
            end = "max" if match[2] in ("<=", ".max=") else "min"
            bounds.setdefault(match[1], {})[end] = _yaml(match[3], "--where")
        else:
            raise InputError(
                f"--where {text}: expected 'objective<=number' or 'objective>=number'."
            )
    return bounds or None


def opponents_of(texts: Texts) -> dict[str, "Reference"]:
    from algatross.config.goals import Reference
    from algatross.config.loader import located, validate
    from algatross.config.yaml_io import parse_yaml

    opponents = {}
    for text in texts or ():
        name, equals, reference = text.partition("=")
        if not equals:
            raise InputError(f"--opponent {text}: expected TYPE=REF, such as adversary=scripted.")
        tree = parse_yaml(reference, f"--opponent {text}", numbered=False)
        with located(tree):
            opponents[name.strip()] = validate(Reference, tree)
    return opponents


def _items(texts: Iterable[str]) -> Iterable[str]:
    for text in map(str.strip, texts):
        # A comma between digits is left in its number, to be refused there with advice.
        yield from (
            [text] if text.startswith("{") else map(str.strip, re.split(r",(?!\d+(?:,|$))", text))
        )


def _yaml(text: str, flag: str) -> Any:
    from algatross.config.yaml_io import parse_yaml

    return parse_yaml(text, f"{flag} {text}", numbered=False).plain()
