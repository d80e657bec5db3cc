"""Messages between processes, in which a genome travels once and is only named after that.

Most of what an epoch sends is known at the other end: an archive's members, elites, opponents, the
front, and teams of copies. A genome's name is a hash of its genes, so none of them needs an id.
"""

import hashlib
import io
import pickle
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.policies.teams import Floats

_NAME_BYTES = 16
_StandIn = tuple[tuple[int, ...], list[bytes]]
"""For an array of genomes: its shape, and each row's name."""


@dataclass(frozen=True)
class Parcel:
    sender: str
    message: bytes
    """Pickled, with a stand-in for each array of genomes."""
    fresh: Sequence[tuple[bytes, int]]
    """The name and the bytes' count of each genome that the receiver lacks."""
    genes: NDArray[np.uint8]
    """Those genomes, end to end. As one array they pass through Ray's object store."""
    dropped: Collection[bytes]
    """The names that both ends now forget."""


class Depot:
    """The genomes that one process has sent or received, and which of its peers hold each."""

    def __init__(self, widths: Collection[int]) -> None:
        """A float32 array holds genomes if its last axis has one of these `widths`."""
        self.widths, self.name = widths, secrets.token_hex(8)
        self._genomes: dict[bytes, bytes] = {}
        self._held: defaultdict[str, set[bytes]] = defaultdict(set)
        self._dropped: defaultdict[str, set[bytes]] = defaultdict(set)

    def pack(self, message: Any, peer: str, complete: bool = False) -> Parcel:
        """A `complete` message has every genome that is still in use, and the rest are forgotten.

        Other peers hear of that in their next parcel, and must send no genome before it.
        """
        named: set[bytes] = set()

        def stand_in(value: Any) -> _StandIn | None:
            if not self._holds_genomes(value):
                return None
            names = [self._store(row) for row in value.reshape(-1, value.shape[-1])]
            named.update(names)
            return value.shape, names

        pickler = pickle.Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.persistent_id = stand_in  # type: ignore[method-assign]
        pickler.dump(message)
        if complete:
            self._genomes = {name: self._genomes[name] for name in named}
            for each, held in self._held.items():
                self._dropped[each] |= held - named
                held &= named
        fresh = {name: self._genomes[name] for name in named - self._held[peer]}
        self._held[peer] |= named
        return Parcel(
            self.name,
            buffer.getvalue(),
            [(name, len(genes)) for name, genes in fresh.items()],
            np.frombuffer(b"".join(fresh.values()), np.uint8),
            self._dropped.pop(peer, ()),
        )

    def unpack(self, parcel: Parcel, peer: str) -> Any:
        held, start = self._held[peer], 0
        for name in parcel.dropped:
            held.remove(name)
            del self._genomes[name]
        for name, size in parcel.fresh:
            held.add(name)
            self._genomes[name] = parcel.genes[start : (start := start + size)].tobytes()
        unpickler = pickle.Unpickler(io.BytesIO(parcel.message))
        unpickler.persistent_load = self._assemble  # type: ignore[method-assign]
        return unpickler.load()

    def _holds_genomes(self, value: Any) -> bool:
        return (
            type(value) is np.ndarray
            and value.dtype == np.float32
            and value.ndim > 0
            and value.shape[-1] in self.widths
        )

    def _store(self, genome: Floats) -> bytes:
        # Teams pad their members with zeros, which does not make them other genomes.
        genes = genome.tobytes().rstrip(b"\0")
        name = hashlib.sha256(genes).digest()[:_NAME_BYTES]
        self._genomes.setdefault(name, genes)
        return name

    def _assemble(self, stand_in: _StandIn) -> Floats:
        shape, names = stand_in
        rows = np.zeros((len(names), shape[-1]), np.float32)
        for row, name in zip(rows.view(np.uint8), names, strict=True):
            genes = self._genomes[name]
            row[: len(genes)] = np.frombuffer(genes, np.uint8)
        return rows.reshape(shape)


class Client:
    """Calls the methods of a server in another process, by parcels to its `serve`."""

    def __init__(self, server: Any, widths: Collection[int]) -> None:
        self._server, self._depot = server, Depot(widths)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)

        def call(*arguments: Any) -> Any:
            reply = self._server.serve(self._depot.pack((method, arguments), "server"))
            return self._depot.unpack(reply, "server")

        return call
