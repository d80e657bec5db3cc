"""Executors decide where work runs. The same calls give the same results on any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from algatross.core.errors import Fault
from algatross.distributed.resources import Resources

Server = TypeVar("Server")
Call = tuple[Any, str, tuple[Any, ...]]
"""A server, the name of one of its methods, and the arguments."""
NOTHING = Resources(0, 0)


class Executor(ABC):
    """Starts servers, and calls their methods.

    A server is an object that holds environments and does the training, such as an `IslandServer`.
    On Ray it is an actor, and under `inline` a plain object of this process.
    """

    remote: bool
    """Whether servers live in other processes, so that each result is the caller's own copy."""
    may_grow = False
    """Whether it is the user's own Ray, which nodes may join and other runs may share."""
    recovering = False
    """Whether there has been a fault. If so, `grant` shrinks requests that no longer fit."""

    @abstractmethod
    def start(
        self, cls: Callable[..., Server], *arguments: Any, resources: Resources = NOTHING
    ) -> Server:
        """Make `cls(*arguments)`. Its methods can be called as if it were a local object."""

    @abstractmethod
    def stop(self, server: Any) -> None:
        """End a server that `start` made, and free its resources."""

    @abstractmethod
    def nodes(self) -> dict[str, Resources]:
        """Return the resources of each node that is alive, by the node's id."""

    @abstractmethod
    def gpus(self) -> int:
        """Count the GPUs of all nodes."""

    def cpus(self) -> int:
        """Count the CPUs of all nodes."""
        return int(sum(node.cpus for node in self.nodes().values()))

    def grant(self, requests: Sequence[Resources]) -> Sequence[Resources]:
        """Return the requests, each with a node that has room. Raise ConfigError if none has."""
        return requests

    def gather(self, calls: Sequence[Call]) -> list[Any]:
        """Make the calls, at the same time if possible, and return their results in order."""
        return [getattr(server, method)(*arguments) for server, method, arguments in calls]

    def call_later(self, server: Any, method: str, *arguments: Any) -> None:
        """Make a call without waiting for it. `distribute` passes the server over until it ends."""
        self.gather([(server, method, arguments)])

    def distribute(
        self,
        servers: list[Any],
        method: str,
        jobs: Sequence[tuple[Any, ...]],
        homes: Sequence[Any] | None = None,
        replace: Callable[[Any, int, Fault], None] | None = None,
    ) -> list[Any]:
        """Give each job to the next idle server, and return the results in order.

        Args:
            servers: Unit servers. One that has no job helps another. Their order may be changed.
            method: The method to call.
            jobs: The arguments of each call.
            homes: The server that must take each job, if not any may.
            replace: Replaces a lost server in `servers`, given it, its job's number and the fault.
                That job is then given out once more.
        """
        homes = homes or [servers[0]] * len(jobs)
        return self.gather([(home, method, job) for home, job in zip(homes, jobs, strict=True)])

    def map(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any], cpus: float = 1
    ) -> list[Any]:
        """Return `function(shared, item)` for each item. This needs no server."""
        return [function(shared, item) for item in items]


class LocalExecutor(Executor):
    """Uses no Ray. Servers are plain objects of this process, and calls run one after another."""

    remote = False

    def start(
        self, cls: Callable[..., Server], *arguments: Any, resources: Resources = NOTHING
    ) -> Server:
        return cls(*arguments)

    def stop(self, server: Any) -> None:
        server.close()

    def nodes(self) -> dict[str, Resources]:
        return {"": Resources(1, 0)}

    def gpus(self) -> int:
        import torch

        return torch.cuda.device_count()
