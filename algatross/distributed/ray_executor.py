"""The executor whose servers are Ray actors. Ray is imported only when it is used."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from algatross.core.errors import ConfigError, Fault
from algatross.distributed.executor import NOTHING, Call, Executor, Server
from algatross.distributed.ray_calls import ActorProxy, get_results
from algatross.distributed.resources import Resources, even_share, pack
from algatross.distributed.scheduling import JobQueue


class RayExecutor(Executor):
    """Uses the Ray that this process is connected to, which may be a private one."""

    remote = True
    _had_gpus: bool | None = None

    def __init__(self, is_private: bool = False) -> None:
        self.may_grow = not is_private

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
        return cast(Server, ActorProxy(remote.remote(*arguments)))

    def stop(self, server: Any) -> None:
        """Kill the actor at once, even in the middle of a call."""
        import ray

        ray.kill(server.handle)

    def gather(self, calls: Sequence[Call]) -> list[Any]:
        results = get_results([each.submit(method, *given) for each, method, given in calls])
        for server, _, _ in calls:
            server.has_started = True
        return results

    def call_later(self, server: Any, method: str, *arguments: Any) -> None:
        server.pending = server.submit(method, *arguments)

    def distribute(
        self,
        servers: list[Any],
        method: str,
        jobs: Sequence[tuple[Any, ...]],
        homes: Sequence[Any] | None = None,
        replace: Callable[[Any, int, Fault], None] | None = None,
    ) -> list[Any]:
        return JobQueue(servers, method, jobs, homes, replace).run()

    def map(
        self, function: Callable[..., Any], shared: Any, items: Sequence[Any], cpus: float = 1
    ) -> list[Any]:
        """Run each item as a Ray task, which Ray runs again if its worker is lost."""
        import ray

        task, stored = ray.remote(num_cpus=cpus)(function), ray.put(shared)
        references = [task.remote(stored, item) for item in items]
        try:
            return get_results(references)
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
