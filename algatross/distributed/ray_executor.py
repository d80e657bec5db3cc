"""The executor whose servers are Ray actors. Ray is imported only when it is used."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, cast

from algatross.core.errors import AlgatrossError, ConfigError, Fault
from algatross.distributed.executor import NOTHING, Call, Executor, Server
from algatross.distributed.resources import Resources, even_share, pack

_POLL_SECONDS = 0.5
_poll_callback: ContextVar[Callable[[], None] | None] = ContextVar("poll_callback", default=None)


class RayExecutor(Executor):
    """Uses the Ray that this process is connected to."""

    remote = True
    _had_gpus: bool | None = None

    def start(
        self, cls: Callable[..., Server], *arguments: Any, resources: Resources = NOTHING
    ) -> Server:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        cpus, gpus, node = resources.cpus, resources.gpus, resources.node
        # Ray would put an actor that asks for nothing on a random node, not beside its owner.
        beside = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        strategy = "SPREAD" if cpus or gpus else beside
        if node:  # Without this, Ray may half fill two nodes, so that the last actor fits neither.
            strategy = NodeAffinitySchedulingStrategy(node, soft=True, _spill_on_unavailable=True)
        remote = ray.remote(num_cpus=cpus, num_gpus=gpus, scheduling_strategy=strategy)(cls)
        return cast(Server, _ActorProxy(remote.remote(*arguments)))

    def stop(self, server: Any) -> None:
        """Kill the actor at once, even in the middle of a call."""
        import ray

        ray.kill(server.handle)

    def gather(self, calls: Sequence[Call]) -> list[Any]:
        return _get([server.submit(method, *arguments) for server, method, arguments in calls])

    def distribute(
        self, servers: Sequence[Any], method: str, jobs: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        import ray

        results: list[Any] = [None] * len(jobs)
        waiting, idle = list(enumerate(jobs)), list(servers)
        running: dict[Any, tuple[int, Any]] = {}
        while waiting or running:
            while waiting and idle:
                (number, arguments), server = waiting.pop(0), idle.pop(0)
                running[server.submit(method, *arguments)] = number, server
            finished, _ = ray.wait(list(running), timeout=_POLL_SECONDS)
            if check := _poll_callback.get():
                check()
            for reference in finished:
                number, server = running.pop(reference)
                results[number] = _get([reference])[0]
                idle.append(server)
        return results

    def map(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any], cpus: float = 1
    ) -> list[Any]:
        """Run each item as a Ray task, which Ray runs again if its worker is lost."""
        import ray

        task, stored = ray.remote(num_cpus=cpus)(function), ray.put(shared)
        references = [task.remote(stored, item) for item in items]
        try:
            return _get(references)
        except BaseException:
            for reference in references:
                ray.cancel(reference, force=True)
            raise

    def nodes(self) -> dict[str, Resources]:
        import ray

        alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        return {name: Resources(x.get("CPU", 0), x.get("GPU", 0)) for name, x in alive.items()}

    def gpus(self) -> int:
        """Count the GPUs, but keep to the first call's answer on whether there are any.

        Rounding differs between CPU and GPU, so a run must not switch when nodes come or go.
        """
        count = int(sum(node.gpus for node in self.nodes().values()))
        if self._had_gpus is None:
            self._had_gpus = count > 0
        return max(count, 1) if self._had_gpus else 0

    def memory(self) -> float:
        """Return the memory of the largest node, in bytes."""
        import ray

        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return max(x.get("memory", 0) + x.get("object_store_memory", 0) for x in alive)

    def grant(self, requests: Sequence[Resources]) -> Sequence[Resources]:
        nodes = self.nodes()
        if placed := pack(requests, nodes):
            return placed
        if self.recovering:
            cpus = even_share(max(self.cpus(), 1), len(requests))
            gpus = even_share(self.gpus(), max(sum(each.gpus > 0 for each in requests), 1))
            return [Resources(min(each.cpus, cpus), min(each.gpus, gpus)) for each in requests]
        lacks_gpus = not pack([Resources(0, each.gpus) for each in requests], nodes)
        kind = "gpus" if lacks_gpus else "cpus"
        asked, had = (
            ", ".join(f"{getattr(x, kind):g}" for x in own) for own in (requests, nodes.values())
        )
        raise ConfigError(
            f"the units ask for {asked} {kind[:3].upper()}s, and Ray's nodes have {had}. Ask for "
            "less, such as a share of one, or add nodes.",
            ("ray", f"{kind}_per_unit"),
        )


class _ActorProxy:
    """Calls an actor's methods as if they were local."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def submit(self, method: str, *arguments: Any) -> Any:
        """Start a call, and return Ray's reference to its result."""
        return getattr(self.handle, method).remote(*arguments)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name == "handle":
            raise AttributeError(name)
        return lambda *arguments: _get([self.submit(name, *arguments)])[0]


@contextmanager
def poll_callback(check: Callable[[], None]) -> Iterator[None]:
    """While this thread waits for Ray, call `check` now and then. It may raise, to give up."""
    token = _poll_callback.set(check)
    try:
        yield
    finally:
        _poll_callback.reset(token)


def _get(references: list[Any]) -> list[Any]:
    """Wait for calls, and raise our own errors as they were raised, without Ray's wrapping."""
    import ray
    from ray.exceptions import GetTimeoutError, RayError, RayTaskError

    check = _poll_callback.get()
    while True:
        try:
            return ray.get(references, timeout=_POLL_SECONDS if check else None)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, AlgatrossError):
                raise cause from None
            if not isinstance(cause, RayError):
                raise
            if not (check and isinstance(cause, GetTimeoutError)):
                raise Fault(f"A Ray worker was lost: {_summarise(cause)}") from error
        check()


def _summarise(error: BaseException) -> str:
    """Return Ray's account of an error, without its ids and its list of guesses."""
    lines = [line.strip() for line in str(error).splitlines()]
    kept = [x for x in lines if x and not x.startswith(("actor_id:", "namespace:", "name:"))]
    text = "; ".join(kept).split(" Some common causes")[0].split(" There are some potential")[0]
    return text[:600].rstrip(".") + "."
