"""Collects what a worker process needs in order to see the user's components."""

import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import cloudpickle

from algatross.config import registry
from algatross.config.schema import Config
from algatross.core.errors import ConfigError
from algatross.distributed import shipping
from algatross.distributed.worker_context import WorkerContext


def build_worker_context(config: Config, address: str | None = None) -> WorkerContext:
    """Return the context for workers of the Ray at `address`, which by default is the config's.

    The modules that the config names must already have been imported. If the workers may be on
    other machines, the context also carries those modules and `ray.files`.
    """
    from algatross.environments import utilities
    from algatross.evaluation import functions

    # Loggers and callbacks run only in the driver, so they need not be picklable.
    names = set(iterate_texts(config.model_dump(mode="json", exclude={"loggers", "callbacks"})))
    entries: dict[str, Any] = {registry.__name__: registry.find_registered(names)}
    for module in (utilities, functions):
        if found := module.find_registered(names):  # Loading these makes a worker import torch.
            entries[module.__name__] = found
    try:
        packed = cloudpickle.dumps(entries)
    except Exception as error:
        raise ConfigError(
            f"a component cannot be sent to Ray's workers ({error!r}). Define it in a module that "
            "`plugins` lists, or use inline.",
            ("ray", "address"),
        ) from error
    multi_node = is_multi_node(address or config.ray.address)
    return WorkerContext(
        tuple(str(Path(entry).absolute()) for entry in sys.path),
        config.plugins,
        config.threads,
        packed,
        config.faults.env_timeout,
        shipping.pack(list(sys.modules), config.ray.files) if multi_node else b"",
        str(Path.cwd()),
        metadata.version("algatross") if multi_node else "",
    )


def is_multi_node(address: str) -> bool:
    """Return whether the workers of the Ray at `address` may be on other machines.

    That can be so for `local` too, since it uses the caller's Ray if one is already connected.
    """
    if address == "local" and "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return len(sys.modules["ray"].nodes()) > 1
    return address not in ("local", "inline")


def iterate_texts(data: Any) -> Iterable[str]:
    """Yield every string in nested lists, tuples and dicts, including the dicts' keys."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | tuple | dict):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from iterate_texts(item)
