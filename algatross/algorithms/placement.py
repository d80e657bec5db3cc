"""Where a server object lives: in this process, or in a Ray actor. Callers cannot tell which."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from algatross.algorithms.packing import Room, even_share, packed
from algatross.errors import AlgatrossError, ConfigError, Fault

Server = TypeVar("Server")
Call = tuple[Any, str, tuple[Any, ...]]
_POLL = 0.5  # seconds
_meanwhile: ContextVar[Callable[[], None] | None] = ContextVar("meanwhile", default=None)


class Inline:
    """No Ray. Servers are plain objects, and calls run in turn."""

    remote = False
    """Whether servers are in other processes."""
    recovering = False
    """Whether work has been lost, and must go on with whatever nodes are left."""

    def start(
        self,
        cls: Callable[..., Server],
        *arguments: Any,
        cpus: float = 0,
        gpus: float = 0,
        node: str | None = None,
    ) -> Server:
        return cls(*arguments)

    def side_by_side(self, calls: Sequence[Call]) -> list[Any]:
        return [getattr(server, method)(*arguments) for server, method, arguments in calls]

    def stop(self, server: Any) -> None:
        server.close()

    def nodes(self) -> dict[str, Room]:
        """Those that are alive, by id."""
        return {"": Room(self.cpus(), 0)}

    def cpus(self) -> int:
        return 1

    def gpus(self) -> int:
        import torch

        return torch.cuda.device_count()

    def granted(self, wishes: Sequence[Room]) -> Sequence[Room]:
        """What servers are to ask for. Raises ConfigError if they would wait for ever."""
        return wishes


class OnRay(Inline):
    """Servers are actors of the Ray that this process is connected to."""

    remote = True
    _had_gpus: bool | None = None

    def start(
        self,
        cls: Callable[..., Server],
        *arguments: Any,
        cpus: float = 0,
        gpus: float = 0,
        node: str | None = None,
    ) -> Server:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # Ray would put an actor that asks for nothing on a random node, not beside its owner.
        beside = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        strategy = "SPREAD" if cpus or gpus else beside
        if node:  # Left to itself, Ray may strand the last actor between two half-full nodes.
            strategy = NodeAffinitySchedulingStrategy(node, soft=True, _spill_on_unavailable=True)
        remote = ray.remote(num_cpus=cpus, num_gpus=gpus, scheduling_strategy=strategy)(cls)
        return cast(Server, _Actor(remote.remote(*arguments)))

    def side_by_side(self, calls: Sequence[Call]) -> list[Any]:
        return _results([getattr(s.handle, name).remote(*given) for s, name, given in calls])

    def tasks(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any], cpus: float = 1
    ) -> list[Any]:
        """`function(shared, item)` for each item. Ray runs one again if its worker is lost."""
        import ray

        task, stored = ray.remote(num_cpus=cpus)(function), ray.put(shared)
        references = [task.remote(stored, item) for item in items]
        try:
            return _results(references)
        except BaseException:
            for reference in references:
                ray.cancel(reference, force=True)
            raise

    def stop(self, server: Any) -> None:
        """At once, even in mid-call. The actors that it started go with it."""
        import ray

        if isinstance(server, _Actor):
            ray.kill(server.handle)
        else:
            server.close()

    def nodes(self) -> dict[str, Room]:
        import ray

        alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        return {name: Room(x.get("CPU", 0), x.get("GPU", 0)) for name, x in alive.items()}

    def cpus(self) -> int:
        return int(sum(node.cpus for node in self.nodes().values()))

    def gpus(self) -> int:
        """The device decides the last bits, so a run that began with GPUs or none stays so."""
        count = int(sum(node.gpus for node in self.nodes().values()))
        if self._had_gpus is None:
            self._had_gpus = count > 0
        return max(count, 1) if self._had_gpus else 0

    def memory(self) -> float:
        """Of the largest node, in bytes."""
        import ray

        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return max(x.get("memory", 0) + x.get("object_store_memory", 0) for x in alive)

    def granted(self, wishes: Sequence[Room]) -> Sequence[Room]:
        nodes = self.nodes()
        if placed := packed(wishes, nodes):
            return placed
        if self.recovering:
            cpus = even_share(max(self.cpus(), 1), len(wishes))
            gpus = even_share(self.gpus(), max(sum(wish.gpus > 0 for wish in wishes), 1))
            return [Room(min(wish.cpus, cpus), min(wish.gpus, gpus)) for wish in wishes]
        lacks_gpus = not packed([Room(0, wish.gpus) for wish in wishes], nodes)
        kind = "gpus" if lacks_gpus else "cpus"
        asked, had = (
            ", ".join(f"{getattr(x, kind):g}" for x in own) for own in (wishes, nodes.values())
        )
        raise ConfigError(
            f"the units ask for {asked} {kind[:3].upper()}s, and Ray's nodes have {had}. Ask for "
            "less, such as a share of one, or add nodes.",
            ("ray", f"{kind}_per_unit"),
        )


class _Actor:
    """Calls an actor's methods as if they were local."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name == "handle":
            raise AttributeError(name)
        method = getattr(self.handle, name)
        return lambda *arguments: _results([method.remote(*arguments)])[0]


@contextmanager
def meanwhile(check: Callable[[], None]) -> Iterator[None]:
    """While this thread waits for Ray, call `check` now and then. It may raise, to give up."""
    token = _meanwhile.set(check)
    try:
        yield
    finally:
        _meanwhile.reset(token)


def _results(references: list[Any]) -> list[Any]:
    """Wait for calls, and raise our own errors as they were raised, without Ray's wrapping."""
    import ray
    from ray.exceptions import GetTimeoutError, RayError, RayTaskError

    check = _meanwhile.get()
    while True:
        try:
            return ray.get(references, timeout=_POLL if check else None)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, AlgatrossError):
                raise cause from None
            if not isinstance(cause, RayError):
                raise
            if not (check and isinstance(cause, GetTimeoutError)):
                raise Fault(f"A Ray worker was lost: {_gist(cause)}") from error
        check()


def _gist(error: BaseException) -> str:
    """Ray's account, less its ids and its list of guesses."""
    lines = [line.strip() for line in str(error).splitlines()]
    kept = [x for x in lines if x and not x.startswith(("actor_id:", "namespace:", "name:"))]
    text = "; ".join(kept).split(" Some common causes")[0].split(" There are some potential")[0]
    return text[:600].rstrip(".") + "."
