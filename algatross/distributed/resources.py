"""Works out whether servers fit on a cluster's nodes, by the rules that Ray applies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

_SLACK = 1e-6


@dataclass(frozen=True)
class Resources:
    """The CPUs and GPUs that a node has, or that a server asks for."""

    cpus: float
    gpus: float
    node: str | None = None
    """The id of the node on which `pack` has found room for the server."""


def pack(requests: Sequence[Resources], nodes: Mapping[str, Resources]) -> list[Resources] | None:
    """Return the requests, each with its node, or None if they do not fit.

    They are spread over the nodes if they fit that way, and otherwise fill one node after another.
    """
    return _pack_onto(requests, nodes, spread=True) or _pack_onto(requests, nodes, spread=False)


def _pack_onto(
    requests: Sequence[Resources], nodes: Mapping[str, Resources], spread: bool
) -> list[Resources] | None:
    """Place the largest requests first. A share of a GPU must fit on a single GPU."""
    cpus = {name: node.cpus for name, node in nodes.items()}
    gpus = {name: [1.0] * int(node.gpus) for name, node in nodes.items()}
    placed = list(requests)
    for number, request in sorted(enumerate(requests), key=lambda x: (-x[1].gpus, -x[1].cpus)):
        count, share = math.ceil(request.gpus), min(request.gpus, 1)
        free = {
            name: [n for n, left in enumerate(own) if left > share - _SLACK]
            for name, own in gpus.items()
        }
        fitting = [x for x in nodes if cpus[x] > request.cpus - _SLACK and len(free[x]) >= count]
        if not fitting:
            return None
        name = max(fitting, key=cpus.__getitem__) if spread else fitting[0]
        cpus[name] -= request.cpus
        for device in free[name][:count]:
            gpus[name][device] -= share
        placed[number] = replace(request, node=name)
    return placed


def even_share(units: int, servers: int) -> float:
    """Return the largest share of a GPU or a core that each server can have, out of `units`.

    It is at most 1, and no server's share is split between two of them.
    """
    return math.floor(10_000 / math.ceil(servers / units)) / 10_000 if units else 0
