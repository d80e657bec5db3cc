"""The `algatross` command line."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from algatross.core.errors import AlgatrossError, InputError


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the `algatross` command with `arguments`, by default those of this process, and exit."""
    from algatross.cli.commands import app

    run(app, arguments, "algatross")


def run(app: Any, arguments: Sequence[str] | None, name: str | None = None) -> NoReturn:
    """Run a Typer app, print any error of ours without a traceback, and exit.

    The status is 0 on success, 2 for bad input, 1 for a failed run and 130 if interrupted.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Collecting garbage while torch is imported, and again at exit, would add a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(args=arguments, prog_name=name)
    except AlgatrossError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)
