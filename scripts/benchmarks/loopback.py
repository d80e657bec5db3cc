"""A real Ray cluster on this machine's loopback, whose nodes can be killed one by one.

Each node runs this file, in a process of its own.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

RAY_ENV = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
}
"""The environment variables for the nodes, and for any process that joins them."""
UNSHARE = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
BRIDGE, HEAD = "nodes", "10.77.0.1"
"""The bridge that joins nodes which have their own networks, and its address. See `nodes.py`."""


def run_line(line: str) -> None:
    """Run a line of the shell."""
    subprocess.run(line, shell=True, check=True)


class Cluster:
    """A head and some worker nodes. As a context manager, it kills them at the end.

    Args:
        cpus: The number of CPUs of each worker node.
        hidden: A folder that looks empty to every node. This needs mount namespaces.
        head_cpus: The number of CPUs of the head.
        bridged: Whether each worker node has its own network and folder, and is on `BRIDGE`.
        delay: Whether packets then take 1 ms to reach or leave a worker node.
    """

    def __init__(
        self,
        cpus: Sequence[int] = (1, 1),
        hidden: Path | None = None,
        head_cpus: int = 0,
        bridged: bool = False,
        delay: bool = False,
    ) -> None:
        self._bridged, self._delay = bridged, delay
        self._folder, self._hidden = tempfile.mkdtemp(prefix="ray", dir="/tmp"), hidden
        self.workers: list[psutil.Popen] = []
        self.head = self._start(head_cpus, "")
        self.address: str = self.head.address
        for count in cpus:
            self.add_worker(count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in [*self.workers, self.head]:
            self.kill(node)
        shutil.rmtree(self._folder, ignore_errors=True)

    def add_worker(self, cpus: int = 1) -> None:
        """Start another worker node."""
        self.workers.append(self._start(cpus, self.address))

    def kill(self, node: psutil.Popen) -> None:
        """Kill a node and all its processes without warning, as a power cut would."""
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()
        node.communicate()
        self.workers = [each for each in self.workers if each is not node]

    def actors(self, *classes: str) -> dict[psutil.Process, psutil.Popen]:
        """Return the processes of these classes' actors, each with its node."""
        found = {}
        for node in [self.head, *self.workers]:
            for process in node.children(recursive=True):
                with suppress(psutil.Error, IndexError):
                    if process.cmdline()[0].removeprefix("ray::").startswith(classes):
                        found[process] = node
        return found

    def _start(self, cpus: int, address: str) -> psutil.Popen:
        host = (
            f"{HEAD[:-1]}{len(self.workers) + 1 + bool(address)}" if self._bridged else "127.0.0.1"
        )
        line = [sys.executable, __file__, self._folder, str(cpus), address, host]
        if is_apart := self._bridged and address:
            join = (
                f"echo && read -r _ && ip address add {host}/24 dev link0 && ip link set link0 up"
            )
            join += " && tc qdisc add dev link0 root netem delay 1ms" * self._delay
            cover = f'{join} && ip link set lo up && mount -t tmpfs none "$0" && exec "$@"'
            line = [*UNSHARE, "--net", "sh", "-c", cover, self._folder, *line]
        if self._hidden:
            cover = 'mount -t tmpfs none "$0" && exec "$@"'
            line = [*UNSHARE, "sh", "-c", cover, str(self._hidden), *line]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | RAY_ENV}
        node = psutil.Popen(line, cwd=self._folder, text=True, start_new_session=True, **pipes)
        if is_apart:
            node.stdout.readline()
            link = f"node{node.pid}"
            run_line(f"ip link add name {link} type veth peer name link0 netns {node.pid}")
            run_line(f"ip link set {link} master {BRIDGE} up")
            if self._delay:
                run_line(f"tc qdisc add dev {link} root netem delay 1ms")
            print(file=node.stdin, flush=True)
        node.address = json.loads(node.stdout.readline())
        return node


def run_node(folder: str, cpus: str, address: str, host: str) -> None:
    """Run a node until the parent process ends. With no `address`, it is the head."""
    from algatross.distributed.loopback import on_loopback

    with on_loopback():
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        params = RayParams(
            gcs_address=address or None,
            node_ip_address=host,
            num_cpus=int(cpus),
            num_gpus=0,
            object_store_memory=200 * 2**20,
            include_dashboard=False,
            temp_dir=folder,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
        )
        node = Node(params, head=not address)
        print(json.dumps(node.gcs_address), flush=True)
        sys.stdin.read()
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    run_node(*sys.argv[1:])
