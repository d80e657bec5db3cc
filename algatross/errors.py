"""The errors that users see as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

Key = tuple[str | int, ...]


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
