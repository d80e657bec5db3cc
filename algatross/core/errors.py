"""The errors that users see as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

Key = tuple[str | int, ...]
FIXED_ON_RESUME = "That cannot change on a resume: keep it, or start a new run."


class AlgatrossError(Exception):
    """Base of every error that Algatross raises on purpose."""


class InputError(AlgatrossError, ValueError):
    """A file, argument or run folder cannot be used. Commands exit with status 2."""


class ConfigError(InputError):
    """A setting is wrong. The loader turns `key` into a file and a line."""

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message)
        self.key = key


class RunError(AlgatrossError, RuntimeError):
    """Training or evaluation could not go on. Commands exit with status 1."""


class EnvError(RunError):
    """An environment raised, or returned something unusable."""


class Fault(RunError):
    """A process or a node was lost, or hung. Playing the epoch again may well succeed."""


class EnvLost(Fault, EnvError):
    """A process that stepped the environment has ended."""


class EnvTimeout(Fault, EnvError):
    """A call into the environment did not return in time."""


def unknown(what: str, name: object, known: Iterable[object]) -> str:
    """Say that `name` is not one of `known`, and offer the nearest."""
    names = [str(each) for each in known]
    if not names:
        return f"unknown {what} '{name}': there are none."
    folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.55)
    guess = f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""
    listing = f" Valid: {', '.join(names)}." if len(names) <= 12 or not nearest else ""
    return f"unknown {what} '{name}'.{guess}{listing}"


def extra_command(extra: str) -> str:
    """What installs an extra. It names the packages, so it works for any kind of install."""
    from importlib import metadata

    pairs = [line.partition(";") for line in metadata.requires("algatross") or ()]
    wanted = [f'"{package.strip()}"' for package, _, marker in pairs if marker[:-1].endswith(extra)]
    return f"pip install {' '.join(wanted)}"
