"""The errors that users see as one message, with no traceback."""

import traceback
from collections.abc import Hashable, Iterable
from difflib import get_close_matches

Key = tuple[str | int, ...]
FIXED_ON_RESUME = "That cannot change on a resume: keep it, or start a new run."


class AlgatrossError(Exception):
    """The base class of every error that Algatross raises on purpose.

    Its message is written for the user, and commands print it without a traceback.
    """


class InputError(AlgatrossError, ValueError):
    """A file, argument or run folder cannot be used.

    It is also a `ValueError`. A command that meets it exits with status 2.
    """


class ConfigError(InputError):
    """A setting is wrong.

    `key` is the path to the setting, such as `("env", "name")`. The config loader turns it into a
    file and a line for the message.
    """

    def __init__(self, message: str, key: Key = ()) -> None:
        super().__init__(message)
        self.key = key


class RunError(AlgatrossError, RuntimeError):
    """Training or evaluation could not go on.

    It is also a `RuntimeError`. A command that meets it exits with status 1.
    """


class EnvError(RunError):
    """An environment raised an exception, or returned something unusable."""


class Fault(RunError):
    """A process or a node was lost or hung, so running the epoch again may well succeed."""


class EnvLost(Fault, EnvError):
    """A process that was stepping the environment has ended."""


class EnvRaised(Fault, EnvError):
    """An environment raised an exception, as a simulator on a network sometimes does.

    `place` tells at which step of which episode. If it raises there again, that is no mere fault.
    """

    def __init__(self, message: str, place: Hashable = None) -> None:
        super().__init__(message)
        self.place = place


class EnvTimeout(Fault, EnvError):
    """A call into the environment did not return in time."""


def describe_exit(error: SystemExit) -> str | None:
    """Say where the code that a run called has tried to end the program, and what to do about it.

    Returns None if it is Ray that has, since that is how Ray stops its own processes.
    """
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    if frame.f_globals.get("__name__", "").startswith("ray."):
        return None
    return (
        f"called sys.exit({error.code!r}) at {frame.f_code.co_filename}:{line}, before the work "
        "was finished. Have it raise an exception, or end its episode, instead."
    )


def describe_unknown(what: str, name: object, known: Iterable[object]) -> str:
    """Return a message that `name` is not among `known`, which suggests the closest match.

    `what` is the kind of thing that was looked for, such as "agent".
    """
    names = [str(option) for option in known]
    if not names:
        return f"unknown {what} '{name}': there are none."
    folded = {text.casefold(): text for text in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.55)
    guess = f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""
    listing = f" Valid: {', '.join(names)}." if len(names) <= 12 or not nearest else ""
    return f"unknown {what} '{name}'.{guess}{listing}"


def format_install_command(extra: str) -> str:
    """Return the pip command that installs one of Algatross's extras.

    The command names the extra's packages, so it works however Algatross was installed.
    """
    from importlib import metadata

    pairs = [line.partition(";") for line in metadata.requires("algatross") or ()]
    wanted = [f'"{package.strip()}"' for package, _, marker in pairs if marker[:-1].endswith(extra)]
    return f"pip install {' '.join(wanted)}"
