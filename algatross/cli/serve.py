"""Implements `algatross serve`: checks the teams in this process, then starts Ray and Serve."""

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
from algatross.inference.serving import ServiceSpec, find_free_port, start_serving
from algatross.policies.front import Front
from algatross.policies.stacked import stacked_policy
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, select_fronts
from algatross.runs.trust import allow_networks

_MIN_BODY_LIMIT, _BYTES_PER_NUMBER = 2**20, 32


@contextmanager
def serve_run(
    run: RunFolder,
    selector: Selector,
    trust_code: bool,
    address: str,
    host: str,
    port: int,
    replicas: int,
    max_bytes: int | None,
) -> Iterator[str]:
    """Serve the selected teams until the block ends, and yield the URL once the server answers.

    The arguments are the command's flags. By default `max_bytes` is 1 MiB, or more if the
    observations need it.
    """
    checkpoint = run.checkpoint(selector.epoch)
    fronts = {name: read_front(checkpoint, name) for name in select_fronts(checkpoint, selector)}
    for front in fronts.values():
        allow_networks(run, front, trust_code)
    # Build the service once here, so that a bad selector is refused before Ray starts.
    InferenceService(fronts, checkpoint.epoch, selector)
    if address == "inline":
        raise InputError("--address inline: Serve needs Ray. Use local, or a cluster's address.")
    embedded = address == "local"
    if not (embedded or port):
        raise InputError("--port 0: on a cluster, name a port that is free on its head.")
    port = find_free_port(host, port) if embedded else port
    config = to_config(run.config_tree())
    # Replicas import only what has been trusted here.
    plugins = tuple(each for each in config.plugins if each in sys.modules)
    config = config.model_copy(update={"plugins": plugins, "threads": 1, "ray": RayConfig()})
    limit = max_bytes or max(
        _MIN_BODY_LIMIT, _BYTES_PER_NUMBER * max(map(_count_inputs, fronts.values()))
    )
    worker_context = build_worker_context(config, address)
    spec = ServiceSpec(fronts, checkpoint.epoch, selector, limit, worker_context, embedded)
    with open_executor_from_flag(address), start_serving(spec, host, port, replicas):
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _count_inputs(front: Front) -> int:
    """Count the features in the observations of a whole team."""
    source_ids = front.teams.source_ids[0].tolist()
    return sum(
        stacked_policy(front.sources[source_id].policy).observations.size
        for source_id in source_ids
    )
