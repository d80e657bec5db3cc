"""Deploys a run's fronts on Ray Serve."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fastapi import Response

from algatross.config.goals import Selector
from algatross.core.errors import InputError, RunError
from algatross.distributed.loopback import keep_grpc_on_loopback
from algatross.distributed.worker_context import WorkerContext
from algatross.policies.front import Front

_MAX_BATCH, _MAX_IN_FLIGHT = 64, 256


@dataclass(frozen=True)
class ServiceSpec:
    """Everything that a replica needs, so that it does not have to read the run folder."""

    fronts: Mapping[str, Front]
    epoch: int
    defaults: Selector
    mixtures: Mapping[str, Front]
    max_bytes: int
    worker_context: WorkerContext
    embedded: bool
    """Whether Serve runs on a private local Ray, rather than on the user's cluster."""


class _Delegated(Response):
    """A response that leaves the request to an ASGI app. Every version of Serve takes one."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._app(scope, receive, send)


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
                keep_grpc_on_loopback()
            spec.worker_context.apply()
            self._service = InferenceService(spec.fronts, spec.epoch, spec.defaults, spec.mixtures)
            self._app = make_app(self._service, self._answer, spec.max_bytes)

        async def __call__(self, _request: Any) -> Response:
            return _Delegated(self._app)

        # A request never waits for a batch to fill: a batch is whatever arrived during the last.
        @serve.batch(max_batch_size=_MAX_BATCH, batch_wait_timeout_s=0)
        async def _answer(self, requests: list[Any]) -> list[Any]:
            answers = iter(self._service.answer([world for each in requests for world in each]))
            return [list(islice(answers, len(each))) for each in requests]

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
    )(Teams)
    try:
        serve.start("HeadOnly", {"host": host, "port": port}, logging_config=logs)
        serve.run(deployment.bind([ray.put(spec)]), name="algatross")
        yield
    except (RuntimeError, TimeoutError, ray.exceptions.RayTaskError) as error:
        cause = str(getattr(error, "cause", error))
        cure = " This version of it needs `protobuf<7`." * ("FieldDescriptor" in cause)
        raise RunError(f"Ray Serve could not start: {cause}.{cure}") from error
    finally:
        if not spec.embedded:  # An embedded Serve stops with its private Ray.
            serve.shutdown()
