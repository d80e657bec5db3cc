"""What `algatross serve` does: it checks the teams here, then starts Ray and Serve."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from algatross.config.goals import Selector
from algatross.config.loader import to_config
from algatross.config.operations import RayConfig
from algatross.core.errors import InputError
from algatross.distributed.cluster import open_executor_from_flag
from algatross.experiments.context import build_worker_context
from algatross.inference.service import InferenceService
from algatross.inference.serving import Service, free_port, start_serving
from algatross.policies.front import Front
from algatross.policies.stacked import stacked_policy
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, select_fronts
from algatross.runs.trust import allow_networks

_LEAST_LIMIT, _BYTES_PER_NUMBER = 2**20, 32


@contextmanager
def serving(
    run: RunFolder,
    selector: Selector,
    trust_code: bool,
    address: str,
    host: str,
    port: int,
    replicas: int,
    max_bytes: int | None,
) -> Iterator[str]:
    """Yields the URL, once it answers."""
    checkpoint = run.checkpoint(selector.epoch)
    fronts = {name: read_front(checkpoint, name) for name in select_fronts(checkpoint, selector)}
    for front in fronts.values():
        allow_networks(run, front, trust_code)
    InferenceService(fronts, checkpoint.epoch, selector)
    if address == "inline":
        raise InputError("--address inline: Serve needs Ray. Use local, or a cluster's address.")
    embedded = address == "local"
    if not (embedded or port):
        raise InputError("--port 0: on a cluster, name a port that is free on its head.")
    port = free_port(host, port) if embedded else port
    config = to_config(run.config_tree())
    # Replicas import only what has been trusted here.
    plugins = tuple(each for each in config.plugins if each in sys.modules)
    config = config.model_copy(update={"plugins": plugins, "threads": 1, "ray": RayConfig()})
    limit = max_bytes or max(_LEAST_LIMIT, _BYTES_PER_NUMBER * max(map(_inputs, fronts.values())))
    worker_context = build_worker_context(config, address)
    service = Service(fronts, checkpoint.epoch, selector, limit, worker_context, embedded)
    with open_executor_from_flag(address), start_serving(service, host, port, replicas):
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _inputs(front: Front) -> int:
    source_ids = front.teams.source_ids[0].tolist()
    return sum(
        stacked_policy(front.sources[policy_source].policy).observations.size
        for policy_source in source_ids
    )
