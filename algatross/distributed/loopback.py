"""Keeps a private Ray on loopback. This is the only code that depends on Ray's private names."""

import ipaddress
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from algatross.core.errors import RunError
from algatross.core.patching import patch_private_names

NEWEST_TESTED = (2, 61)
_START_SECONDS = 5
# The environment variables of a private Ray.
_EMBEDDED = {
    # Despite its name this holds on Linux too. Without it Ray finds its own address by aiming a
    # socket at a public resolver, and listens on that address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would copy the working directory and set up a new environment in it.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # By default Ray's workers have a lower priority than other programs, and than an inline run.
    "RAY_worker_niceness": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    # The worker that draws plots would be ended after each, and import matplotlib for the next.
    "RAY_idle_worker_killing_time_threshold_ms": "3600000",
    # With no dashboard nobody reads these, and Ray would keep 100,000 of them.
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_preload_python_modules": "algatross.distributed.preload",
    # With these on, Serve would listen on every interface.
    "RAY_SERVE_ENABLE_HA_PROXY": "0",
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "0",
}


@contextmanager
def on_loopback() -> Iterator[None]:
    """Keep any Ray node that is started in this block from connecting beyond this machine."""
    with mock.patch.dict(os.environ, _EMBEDDED):
        from ray._private import node, ray_constants, services, utils

        guards: list[tuple[Any, str, Any]] = [
            # Ray reads those variables when it is imported, which may have been earlier.
            (ray_constants, "ENABLE_RAY_CLUSTER", False),
            # The dashboard process starts even when it is not asked for, and looks up cloud
            # metadata addresses.
            (node.Node, "start_api_server", lambda *_, **__: None),
            # The autoscaler's process has nothing to scale, and takes a second to start.
            (node.Node, "start_monitor", lambda _: None),
        ]
        if hasattr(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
            guards.append((ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
        if hasattr(services, "get_node"):
            guards.append((services, "get_node", partial(_wait_for_node, services.get_node)))
        # The node's agent would load the dashboard's modules, and take jobs over HTTP.
        if hasattr(utils, "check_dashboard_dependencies_installed"):  # The name in older versions.
            guards.append((utils, "check_dashboard_dependencies_installed", lambda: False))
        else:
            guards.append((utils, "get_dashboard_dependency_error", ImportError))
        with patch_private_names(guards, lambda name: _describe_failure(f"has no {name}")):
            yield


def check_sockets() -> None:
    """Raise RunError if a Ray newer than any tested has started with a socket beyond loopback."""
    import psutil
    import ray

    if tuple(map(int, ray.__version__.split(".")[:2])) <= NEWEST_TESTED:
        return
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            is_rays = any(str(Path(ray.__file__).parent) in each for each in process.cmdline())
            for connection in process.net_connections() if is_rays else ():
                host = ipaddress.ip_address(connection.laddr.ip)
                if not (getattr(host, "ipv4_mapped", None) or host).is_loopback:
                    raise RunError(_describe_failure(f"has opened a socket on {host}"))


def keep_grpc_on_loopback() -> None:
    """Bind this process's later gRPC servers to 127.0.0.1.

    After its constructor returns, a Serve replica opens one on every interface, whatever the host.
    """
    import grpc

    (server,) = [x for x in grpc.aio.Server.__subclasses__() if x.__module__.startswith("grpc.")]
    bind = server.add_insecure_port
    server.add_insecure_port = lambda self, _: bind(self, "127.0.0.1:0")


def _wait_for_node(get_node: Any, address: str, *arguments: Any) -> Any:
    """Wait until a new node has registered. Ray itself looks only once a second."""
    import ray

    with suppress(Exception):  # This only saves time, so Ray's own look has the last word.
        client, deadline = ray._raylet.GcsClient(address), time.monotonic() + _START_SECONDS
        while not client.get_all_node_info() and time.monotonic() < deadline:
            time.sleep(0.02)
    return get_node(address, *arguments)


def _describe_failure(cause: str) -> str:
    import ray

    newest = ".".join(map(str, NEWEST_TESTED))
    return (
        f"Ray {ray.__version__} {cause}, so it cannot be kept on loopback. Install Ray {newest}, "
        "or set ray.address to inline or to your own cluster."
    )
