"""Implements `algatross serve`: checks the teams, then serves them here or on Ray Serve."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from algatross.config.goals import Selector
from algatross.config.loader import to_config
from algatross.config.operations import RayConfig
from algatross.core.errors import InputError
from algatross.distributed.cluster import open_executor_from_flag
from algatross.distributed.worker_context import WorkerContext, use_threads
from algatross.experiments.context import build_worker_context
from algatross.inference.local_server import listen, serve_locally
from algatross.inference.service import InferenceService
from algatross.inference.serving import ServiceSpec, start_serving
from algatross.policies.front import Front
from algatross.policies.stacked import stacked_policy
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import list_rivals, read_equilibrium, read_front, select_fronts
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
    fronts = mixtures = select_fronts(checkpoint, selector)
    if not selector.wants_equilibrium:
        fronts = {name: read_front(checkpoint, name) for name in fronts}
        sides = fronts if selector.team is None and selector.where is None else {}
        mixtures = {x: read_equilibrium(checkpoint, x) for x in sides if list_rivals(checkpoint, x)}
    for front in [*fronts.values(), *mixtures.values()]:
        allow_networks(run, front, trust_code)
    # Under Ray too the service is built here, so that a bad selector is refused before Ray starts.
    service = InferenceService(fronts, checkpoint.epoch, selector, mixtures)
    inputs = max(map(_count_inputs, fronts.values()))
    limit = max_bytes or max(_MIN_BODY_LIMIT, _BYTES_PER_NUMBER * inputs)
    is_local = address in ("local", "inline")
    if address == "inline" and replicas > 1:
        raise InputError("--address inline: replicas need Ray. Use local, or a cluster's address.")
    if not (is_local or port):
        raise InputError("--port 0: on a cluster, name a port that is free on its head.")
    with ExitStack() as stack:
        if is_local:
            listener = stack.enter_context(listen(host, port))
            port = listener.getsockname()[1]
        if is_local and replicas == 1:
            stack.enter_context(use_threads(1))
            stack.enter_context(serve_locally(service, listener, limit))
        else:
            stack.close()  # The port was tried since Ray Serve would keep retrying a taken one.
            context = _build_replica_context(run, address)
            spec = ServiceSpec(
                fronts, checkpoint.epoch, selector, mixtures, limit, context, is_local
            )
            stack.enter_context(open_executor_from_flag(address))
            stack.enter_context(start_serving(spec, host, port, replicas))
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"


def _build_replica_context(run: RunFolder, address: str) -> WorkerContext:
    config = to_config(run.config_tree())
    # Replicas import only what has been trusted here.
    plugins = tuple(each for each in config.plugins if each in sys.modules)
    config = config.model_copy(update={"plugins": plugins, "threads": 1, "ray": RayConfig()})
    return build_worker_context(config, address)


def _count_inputs(front: Front) -> int:
    """Count the features in the observations of a whole team."""
    source_ids = front.teams.source_ids[0].tolist()
    return sum(
        stacked_policy(front.sources[source_id].policy).observations.size
        for source_id in source_ids
    )
