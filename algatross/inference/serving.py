"""Deploys a run's fronts on Ray Serve."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from algatross.config.goals import Selector
from algatross.core.errors import InputError, RunError
from algatross.distributed.worker_context import WorkerContext
from algatross.policies.front import Front

_MAX_BATCH, _MAX_IN_FLIGHT = 64, 256


@dataclass(frozen=True)
class ServiceSpec:
    """Everything that a replica needs, so that it does not have to read the run folder."""

    fronts: Mapping[str, Front]
    epoch: int
    defaults: Selector
    max_bytes: int
    worker_context: WorkerContext
    embedded: bool
    """Whether Serve runs on a private local Ray, rather than on the user's cluster."""


def find_free_port(host: str, port: int) -> int:
    """Return `port` if it is free, or any free port if it is 0. Otherwise raise InputError.

    This is checked beforehand because Ray Serve would keep retrying a port that is taken.
    """
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        with socket.create_server((host, port), family=family) as trial:
            return trial.getsockname()[1]
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). Change --port or --host."
        ) from None


@contextmanager
def start_serving(spec: ServiceSpec, host: str, port: int, replicas: int) -> Iterator[None]:
    """Serve `spec` until the block ends, on the Ray that this process is connected to."""
    import ray
    from ray import serve

    class Teams:
        """The deployment. Each replica holds one `InferenceService`."""

        def __init__(self, stored: list[Any]) -> None:
            from algatross.inference.routes import make_app
            from algatross.inference.service import InferenceService

            spec: ServiceSpec = ray.get(stored[0])
            if spec.embedded:
                _keep_replica_on_loopback()
            spec.worker_context.apply()
            self._service = InferenceService(spec.fronts, spec.epoch, spec.defaults)
            self._app = make_app(self._service, self._answer, spec.max_bytes)

        def __serve_build_asgi_app__(self) -> Any:
            return self._app

        # A request never waits for a batch to fill: a batch is whatever arrived during the last.
        @serve.batch(max_batch_size=_MAX_BATCH, batch_wait_timeout_s=0)
        async def _answer(self, requests: list[Any]) -> list[Any]:
            return self._service.answer(requests)

    if serve.status().proxies or serve.status().applications:
        raise InputError("Ray Serve is already running there. Stop it, or use --address local.")
    if not spec.embedded and (free := ray.available_resources().get("CPU", 0)) < replicas:
        # Serve would wait for them for ever.
        raise InputError(f"--replicas {replicas}: the cluster has {free:g} free CPUs.")
    logs = {"log_level": "ERROR", "enable_access_log": False}
    deployment = serve.deployment(
        num_replicas=replicas,
        max_ongoing_requests=_MAX_IN_FLIGHT,
        graceful_shutdown_wait_loop_s=0.2,
        graceful_shutdown_timeout_s=3,
        ray_actor_options={"num_cpus": 0 if spec.embedded else 1},
        logging_config=logs,
    )(serve.ingress()(Teams))
    try:
        serve.start("HeadOnly", {"host": host, "port": port}, logging_config=logs)
        serve.run(deployment.bind([ray.put(spec)]), name="algatross")
        yield
    except (RuntimeError, TimeoutError) as error:
        raise RunError(f"Ray Serve could not start: {error}") from error
    finally:
        if not spec.embedded:  # An embedded Serve stops with its private Ray.
            serve.shutdown()


def _keep_replica_on_loopback() -> None:
    """Bind the replica's gRPC port to 127.0.0.1.

    After its constructor returns, a replica opens that port on every interface, whatever the host.
    """
    from ray.serve._private import replica

    bind = replica.add_port_to_grpc_server  # If this name is gone, the replica does not start.
    replica.add_port_to_grpc_server = lambda server, _: bind(server, "127.0.0.1:0")
