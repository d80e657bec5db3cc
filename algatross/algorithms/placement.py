"""Where a server object lives: in this process, or in a Ray actor. Callers cannot tell which."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from algatross.errors import AlgatrossError, RunError

Server = TypeVar("Server")
Call = tuple[Any, str, tuple[Any, ...]]


class Inline:
    """No Ray. Servers are plain objects, and calls run in turn."""

    remote = False
    """Whether servers are in other processes."""

    def start(
        self, cls: Callable[..., Server], *arguments: Any, cpus: float = 0, gpus: float = 0
    ) -> Server:
        return cls(*arguments)

    def side_by_side(self, calls: Sequence[Call]) -> list[Any]:
        return [getattr(server, method)(*arguments) for server, method, arguments in calls]

    def stop(self, server: Any) -> None:
        server.close()

    def cpus(self) -> int:
        return 1

    def gpus(self) -> int:
        import torch

        return torch.cuda.device_count()


class OnRay(Inline):
    """Servers are actors of the Ray that this process is connected to."""

    remote = True

    def start(
        self, cls: Callable[..., Server], *arguments: Any, cpus: float = 0, gpus: float = 0
    ) -> Server:
        import ray

        remote = ray.remote(num_cpus=cpus, num_gpus=gpus)(cls)
        # Unless they ask for cores, actors stay beside their owner.
        placed = remote.options(scheduling_strategy="SPREAD" if cpus else "DEFAULT")
        return cast(Server, _Actor(placed.remote(*arguments)))

    def side_by_side(self, calls: Sequence[Call]) -> list[Any]:
        return _results([getattr(s.handle, name).remote(*given) for s, name, given in calls])

    def stop(self, server: Any) -> None:
        """At once, even in mid-call. The actors that it started go with it."""
        import ray

        if isinstance(server, _Actor):
            ray.kill(server.handle)
        else:
            server.close()

    def cpus(self) -> int:
        return self._resource("CPU")

    def gpus(self) -> int:
        return self._resource("GPU")

    def _resource(self, name: str) -> int:
        import ray

        return int(ray.cluster_resources().get(name, 0))


class _Actor:
    """Calls an actor's methods as if they were local."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name == "handle":
            raise AttributeError(name)
        method = getattr(self.handle, name)
        return lambda *arguments: _results([method.remote(*arguments)])[0]


def _results(references: list[Any]) -> list[Any]:
    """Wait for calls, and raise our own errors as they were raised, without Ray's wrapping."""
    import ray

    try:
        return ray.get(references)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, AlgatrossError):
            raise error.cause from None
        raise
    except ray.exceptions.RayError as error:
        raise RunError(f"A Ray worker was lost: {error}") from error


def gpu_share(gpus: int, servers: int) -> float:
    """The most that each server can ask for, so that all fit. None spans two GPUs."""
    return math.floor(10_000 / math.ceil(servers / gpus)) / 10_000 if gpus else 0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
