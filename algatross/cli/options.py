"""Flags that several commands share, and how their texts are read."""

import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from algatross.core.errors import InputError

if TYPE_CHECKING:
    from algatross.config.goals import Reference, Selector

DEFAULT_CONFIG = "algatross.yml"
Texts = list[str] | None
Run = Annotated[str, typer.Argument(help="A run folder, or its name in experiments/.")]
ConfigFile = Annotated[
    str | None, typer.Argument(help=f"A YAML file. By default {DEFAULT_CONFIG}.")
]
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
Opponents = Annotated[
    Texts,
    typer.Option(
        metavar="TYPE=REF",
        help="Who plays a type or an agent: random, scripted, '{mainland: name}', "
        "'{island: name}' or '{run: path}'. By default the run's eval_opponents.",
    ),
]
EnvOverrides = Annotated[
    Texts,
    typer.Option("--set", metavar="KEY=VALUE", help="Change the task: env.params.max_cycles=50."),
]
Seed = Annotated[int, typer.Option(help="Another value gives other episodes.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Out = Annotated[str | None, typer.Option(help="The file to write. By default it is in the run.")]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def at_work() -> Iterator[None]:
    """On one thread, and with stdout kept for results, since an environment may print."""
    from algatross.distributed.worker_context import use_threads

    with redirect_stdout(sys.stderr), use_threads(1):
        yield


def config_file(given: str | None) -> str:
    if given is None and not Path(DEFAULT_CONFIG).exists():
        raise InputError(
            f"There is no {DEFAULT_CONFIG} here. Name a YAML file, or write one with "
            "`algatross init`."
        )
    return DEFAULT_CONFIG if given is None else given


def params_or_settings(texts: Texts, settings: Collection[str]) -> list[str]:
    """A key that is none of `settings` is a parameter of the environment."""
    from algatross.config.loader import top_key

    return [x if top_key(x) in settings else f"env.params.{x}" for x in texts or ()]


def selector(
    mainland: str | None, epoch: int | None, team: str | None, where: Texts, prefer: Texts
) -> "Selector":
    from algatross.inference.selection import make_selector

    return make_selector(mainland, epoch, team, bounds_of(where), preference_of(prefer))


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
    opponents = {}
    for text in texts or ():
        name, equals, reference = text.partition("=")
        if not equals:
            raise InputError(f"--opponent {text}: expected TYPE=REF, such as adversary=scripted.")
        opponents[name.strip()] = _reference(reference, f"--opponent {text}")
    return opponents


def rival_of(text: str | None) -> "Reference | None":
    from algatross.config.goals import Reference

    if text is None:
        return None
    if not text.lstrip().startswith("{"):
        return Reference(run=text)
    if (rival := _reference(text, f"--cross-play {text}")).run is None:
        raise InputError(f"--cross-play {text}: name a run. For this run's own, use --opponent.")
    return rival


def _reference(text: str, origin: str) -> "Reference":
    from algatross.config.goals import Reference
    from algatross.config.loader import locate_errors, validate
    from algatross.config.yaml_io import parse_yaml

    with locate_errors(tree := parse_yaml(text, origin, numbered=False)):
        return validate(Reference, tree)


def _items(texts: Iterable[str]) -> Iterable[str]:
    for text in map(str.strip, texts):
        # A comma between digits is left in its number, to be refused there with advice.
        yield from (
            [text] if text.startswith("{") else map(str.strip, re.split(r",(?!\d+(?:,|$))", text))
        )


def _yaml(text: str, flag: str) -> Any:
    from algatross.config.yaml_io import parse_yaml

    return parse_yaml(text, f"{flag} {text}", numbered=False).plain()
