"""Executors decide where work runs. The same calls give the same results on any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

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

    def distribute(
        self, servers: Sequence[Any], method: str, jobs: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """Give each job's arguments to the next idle server, and return the results in order."""
        return self.gather([(servers[0], method, arguments) for arguments in jobs])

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
