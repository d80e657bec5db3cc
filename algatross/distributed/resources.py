"""Whether servers fit on nodes, by Ray's rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

_SLACK = 1e-6


@dataclass(frozen=True)
class Resources:
    """What a node has, or what a server asks for."""

    cpus: float
    gpus: float
    node: str | None = None
    """Where a server has been found to fit."""


def pack(wishes: Sequence[Resources], nodes: Mapping[str, Resources]) -> list[Resources] | None:
    """Each with its node: spread out if they fit so, else packed tight. None if neither works."""
    return _pack_onto(wishes, nodes, spread=True) or _pack_onto(wishes, nodes, spread=False)


def _pack_onto(
    wishes: Sequence[Resources], nodes: Mapping[str, Resources], spread: bool
) -> list[Resources] | None:
    """Largest first. A share of a GPU must fit on one."""
    cpus = {name: node.cpus for name, node in nodes.items()}
    gpus = {name: [1.0] * int(node.gpus) for name, node in nodes.items()}
    placed = list(wishes)
    for number, wish in sorted(enumerate(wishes), key=lambda x: (-x[1].gpus, -x[1].cpus)):
        count, share = math.ceil(wish.gpus), min(wish.gpus, 1)
        free = {
            name: [n for n, left in enumerate(own) if left > share - _SLACK]
            for name, own in gpus.items()
        }
        able = [x for x in nodes if cpus[x] > wish.cpus - _SLACK and len(free[x]) >= count]
        if not able:
            return None
        name = max(able, key=cpus.__getitem__) if spread else able[0]
        cpus[name] -= wish.cpus
        for device in free[name][:count]:
            gpus[name][device] -= share
        placed[number] = replace(wish, node=name)
    return placed


def even_share(units: int, servers: int) -> float:
    """Of GPUs or cores, the most that each server can ask for so that all fit. None spans two."""
    return math.floor(10_000 / math.ceil(servers / units)) / 10_000 if units else 0
