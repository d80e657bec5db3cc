"""Starts a command's private Ray while torch is imported, since each takes about two seconds."""

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

from algatross.config.loader import apply_overrides, read_tree, to_config
from algatross.core.errors import InputError
from algatross.distributed.cluster import keep_private_ray


@contextmanager
def start_ray_early(file: str | Path, overrides: Iterable[str]) -> Iterator[None]:
    """Run the private Ray that a config asks for during this block, if there is time to save."""
    config = None
    if "torch" not in sys.modules and Path(file).is_file():  # A pipe can be read only once.
        with suppress(InputError):  # Training reports it.
            config = to_config(apply_overrides(read_tree(file), overrides))
    with ExitStack() as stack:
        if config and config.ray.address == "local":
            # Ray's processes end with the thread that starts them, so the import gets the other.
            with ThreadPoolExecutor(1) as importing:
                importing.submit(import_module, "algatross.algorithms.catalogue")
                stack.enter_context(keep_private_ray(config.device))
        yield
