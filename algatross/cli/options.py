"""The flags that several commands share, and the functions that parse their values."""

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
TeamId = Annotated[
    str | None, typer.Option(help="A value of front.csv's team column, or equilibrium.")
]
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
        "'{island: name}', '{run: path}', or a list of those. By default the run's eval_opponents.",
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
    """Print a progress message or a note to stderr, since stdout is kept for results."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def quiet_single_thread() -> Iterator[None]:
    """Compute on one thread, and send prints to stderr, since an environment may print."""
    from algatross.distributed.worker_context import use_threads

    with redirect_stdout(sys.stderr), use_threads(1):
        yield


def resolve_config_file(given: str | None) -> str:
    """Return the config file that was given, or else the default one, which must exist."""
    if given is None and not Path(DEFAULT_CONFIG).exists():
        raise InputError(
            f"There is no {DEFAULT_CONFIG} here. Name a YAML file, or write one with "
            "`algatross init`."
        )
    return DEFAULT_CONFIG if given is None else given


def qualify_overrides(texts: Texts, settings: Collection[str]) -> list[str]:
    """Prefix `env.params.` to each `--set` text whose top-level key is not among `settings`."""
    from algatross.config.loader import get_top_key

    return [x if get_top_key(x) in settings else f"env.params.{x}" for x in texts or ()]


def parse_selector(
    mainland: str | None, epoch: int | None, team: str | None, where: Texts, prefer: Texts
) -> "Selector":
    """Combine the flags that choose a team into a `Selector`."""
    from algatross.inference.selection import make_selector

    return make_selector(mainland, epoch, team, parse_bounds(where), parse_preference(prefer))


def parse_preference(texts: Texts) -> dict[str, Any] | None:
    """Parse `--prefer`: `name=weight` items, bare names that weigh 1, or a YAML mapping."""
    weights: dict[str, Any] = {}
    for text in _split_items(texts or ()):
        name, equals, weight = text.rpartition("=")
        if text.startswith("{"):
            weights |= _parse_value(text, "--prefer")
        else:
            weights[name.strip() if equals else text] = (
                _parse_value(weight, "--prefer") if equals else 1
            )
    return weights or None


def parse_bounds(texts: Texts) -> dict[str, dict[str, Any]] | None:
    """Parse `--where`: bounds such as `effort<=50` or `effort.max=50`, or a YAML mapping."""
    bounds: dict[str, dict[str, Any]] = {}
    for text in _split_items(texts or ()):
        if text.startswith("{"):
            bounds |= _parse_value(text, "--where")
        elif match := re.fullmatch(r"(.+?)\s*(<=|>=|\.max=|\.min=)(.+)", text):
            end = "max" if match[2] in ("<=", ".max=") else "min"
            bounds.setdefault(match[1], {})[end] = _parse_value(match[3], "--where")
        else:
            raise InputError(
                f"--where {text}: expected 'objective<=number' or 'objective>=number'."
            )
    return bounds or None


def parse_opponents(texts: Texts) -> dict[str, "Reference"]:
    """Parse `--opponent TYPE=REF` into a reference for each agent or agent type."""
    opponents = {}
    for text in texts or ():
        name, equals, reference = text.partition("=")
        if not equals:
            raise InputError(f"--opponent {text}: expected TYPE=REF, such as adversary=scripted.")
        opponents[name.strip()] = _parse_reference(reference, f"--opponent {text}")
    return opponents


def parse_cross_play(text: str | None) -> "Reference | None":
    """Parse `--cross-play`, which is a run's folder or a YAML reference that names a run."""
    from algatross.config.goals import Reference

    if text is None:
        return None
    if not text.lstrip().startswith("{"):
        return Reference(run=text)
    if (rival := _parse_reference(text, f"--cross-play {text}")).run is None:
        raise InputError(f"--cross-play {text}: name a run. For this run's own, use --opponent.")
    return rival


def _parse_reference(text: str, origin: str) -> "Reference":
    from algatross.config.goals import Reference
    from algatross.config.loader import locate_errors, validate
    from algatross.config.yaml_io import parse_yaml

    with locate_errors(tree := parse_yaml(text, origin, numbered=False)):
        return validate(Reference, tree)


def _split_items(texts: Iterable[str]) -> Iterable[str]:
    """Split each text at its commas, unless it is a YAML mapping."""
    for text in map(str.strip, texts):
        # A decimal comma, as in 0,5, stays in its number, which is later refused with advice.
        yield from (
            [text] if text.startswith("{") else map(str.strip, re.split(r",(?!\d+(?:,|$))", text))
        )


def _parse_value(text: str, flag: str) -> Any:
    from algatross.config.yaml_io import parse_yaml

    return parse_yaml(text, f"{flag} {text}", numbered=False).to_python()
