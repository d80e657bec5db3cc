"""A run's fronts behind Ray Serve."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from algatross.config.goals import Selector
from algatross.core.errors import InputError, RunError
from algatross.distributed.worker_context import WorkerContext
from algatross.policies.front import Front

_BATCH, _IN_FLIGHT = 64, 256


@dataclass(frozen=True)
class Service:
    """All that a replica needs. It reads no file."""

    fronts: Mapping[str, Front]
    epoch: int
    defaults: Selector
    max_bytes: int
    worker_context: WorkerContext
    embedded: bool


def free_port(host: str, port: int) -> int:
    """`port`, or for 0 any. Serve would keep trying one that is taken."""
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        with socket.create_server((host, port), family=family) as trial:
            return trial.getsockname()[1]
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). Change --port or --host."
        ) from None


@contextmanager
def start_serving(service: Service, host: str, port: int, replicas: int) -> Iterator[None]:
    """On the Ray that this process is connected to."""
    import ray
    from ray import serve

    class Teams:
        def __init__(self, stored: list[Any]) -> None:
            from algatross.inference.routes import make_app
            from algatross.inference.service import InferenceService

            service: Service = ray.get(stored[0])
            if service.embedded:
                _keep_replica_on_loopback()
            service.worker_context.apply()
            self._desk = InferenceService(service.fronts, service.epoch, service.defaults)
            self._app = make_app(self._desk, self._answer, service.max_bytes)

        def __serve_build_asgi_app__(self) -> Any:
            return self._app

        # It never waits for company: a batch is whatever came in during the last one.
        @serve.batch(max_batch_size=_BATCH, batch_wait_timeout_s=0)
        async def _answer(self, tickets: list[Any]) -> list[Any]:
            return self._desk.answer(tickets)

    if serve.status().proxies or serve.status().applications:
        raise InputError("Ray Serve is already running there. Stop it, or use --address local.")
    if not service.embedded and (free := ray.available_resources().get("CPU", 0)) < replicas:
        # Serve would wait for them for ever.
        raise InputError(f"--replicas {replicas}: the cluster has {free:g} free CPUs.")
    logs = {"log_level": "ERROR", "enable_access_log": False}
    deployment = serve.deployment(
        num_replicas=replicas,
        max_ongoing_requests=_IN_FLIGHT,
        graceful_shutdown_wait_loop_s=0.2,
        graceful_shutdown_timeout_s=3,
        ray_actor_options={"num_cpus": 0 if service.embedded else 1},
        logging_config=logs,
    )(serve.ingress()(Teams))
    try:
        serve.start("HeadOnly", {"host": host, "port": port}, logging_config=logs)
        serve.run(deployment.bind([ray.put(service)]), name="algatross")
        yield
    except (RuntimeError, TimeoutError) as error:
        raise RunError(f"Ray Serve could not start: {error}") from error
    finally:
        if not service.embedded:  # An embedded one ends with its Ray.
            serve.shutdown()


def _keep_replica_on_loopback() -> None:
    """Once it is made, a replica opens a gRPC port on every interface, whatever the host."""
    from ray.serve._private import replica

    bind = replica.add_port_to_grpc_server  # If this name is gone, the replica does not start.
    replica.add_port_to_grpc_server = lambda server, _: bind(server, "127.0.0.1:0")
