"""Runs a method as a CUDA graph: one launch in place of thousands, with the same results.

A graph belongs to no object. It is looked up by a signature of all the state that the method can
reach, and tensors are copied into it and out again. So the same graph also serves the new
controllers of the next rollout.
"""

import gc
import os
import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from algatross.backends.cuda.buffers import StaticBuffers, copy_all, find_regions
from algatross.backends.cuda.state import StateSignature

Result = TypeVar("Result")
_CACHE_SIZE = 256


class GraphCache:
    """Runs a call eagerly the first time, captures it the second time, and then replays it."""

    device_type = "cuda"

    def __init__(self) -> None:
        self.enabled = os.environ.get("ALGATROSS_CUDA_GRAPHS") != "0"
        self.counts: Counter[str] = Counter()
        """The numbers of calls that were `eager`, `captured`, `replayed` and `refused`."""
        self.clear()

    def clear(self) -> None:
        """Release all graphs, their memory and the objects that they refer to."""
        self._seen: OrderedDict[Hashable, object] = OrderedDict()
        self._captured: OrderedDict[Hashable, _Graph] = OrderedDict()
        self._refused: set[Hashable] = set()
        self._buffers = StaticBuffers(), StaticBuffers()
        self._first: torch.cuda.CUDAGraph | None = None

    def call(self, device: torch.device, method: Callable[..., Result], *arguments: Any) -> Result:
        """Return `method(*arguments)`, from a graph where that is possible.

        The method must be bound. It may change its object, but none of its arguments. All the state
        that varies must be held in attributes, lists, dicts and tuples. If a plain Python value
        among them differs, the call needs another graph, so whatever changes at every call should
        be a tensor.
        """
        if device.type != self.device_type or not self.enabled:
            return method(*arguments)
        call = _Call(self.device_type, method, arguments)
        if graph := self._captured.get(call.key):
            self._captured.move_to_end(call.key)
        elif call.key in self._seen and call.kind not in self._refused:
            return self._capture(call)
        else:
            _remember(self._seen, call.key, call.signature.opaque)
            self.counts["eager"] += 1
            return method(*arguments)
        self.counts["replayed"] += 1
        return graph.replay(call)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """Capture the kernels that `work` launches, and return a function that replays them."""
        graph = torch.cuda.CUDAGraph()
        # Nothing in the pool outlives a replay, so all graphs can share the first one's.
        pool = self._first.pool() if self._first else None
        with torch.cuda.stream(_side_stream()), _pause_garbage_collection():
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                with _forbid_synchronisation():
                    work()
            finally:
                graph.capture_end()
                self._first = self._first or graph
        return graph.replay

    def _capture(self, call: "_Call") -> Any:
        """Capture a call, run it eagerly too, and keep the graph only if the bits are the same."""
        fault = None
        try:
            graph = _Graph(call, self.record, *self._buffers)
            graph_tensors = graph.dry_run(call)
        except Exception as error:  # A true fault will show itself again in the eager call.
            fault = f"Capturing it raised {error!r}."
        result = call.method(*call.arguments)
        if not fault and not _all_equal(graph_tensors, graph.collect_tensors(call, result)):
            fault = "Its graph gave other numbers: is some of its state not in a tensor attribute?"
        if fault:
            self._refused.add(call.kind)
            warnings.warn(
                f"{call.method.__qualname__} cannot run as a CUDA graph, so it runs more slowly, "
                f"with the same results. {fault}",
                stacklevel=3,
            )
        else:
            _remember(self._captured, call.key, graph)
        self.counts["refused" if fault else "captured"] += 1
        return result


class _Call:
    """A method, its arguments, and a signature of their state just before it runs."""

    def __init__(self, device_type: str, method: Any, arguments: tuple[Any, ...]) -> None:
        self.method, self.arguments = method, arguments
        self.signature = signature = StateSignature(device_type)
        signature.describe(method.__self__)
        object_tensors = len(signature.tensors)
        self.argument_entry = signature.describe(arguments)
        self.regions, self.locations, self.memory = find_regions(signature.tensors)
        self.writable = 1 + max(location.region for location in self.locations[:object_tensors])
        """The number of leading regions, which belong to the method's object and may change."""
        self.kind = method.__func__, frozenset(signature.opaque)
        self.key = _Key(
            self.kind,
            self.argument_entry,
            tuple(signature.contents.values()),
            tuple(self.regions),
            tuple(self.locations),
            signature.tensors[0].device,
            torch.is_grad_enabled(),
        )


class _Key:
    """A dict key for a long tuple, whose hash is computed only once."""

    def __init__(self, *parts: Hashable) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._parts == other._parts


class _Graph:
    """The captured kernels of a call, and the changes that the call makes to Python objects."""

    def __init__(
        self,
        call: _Call,
        record: Callable[[Callable[[], None]], Callable[[], None]],
        inputs: StaticBuffers,
        outputs: StaticBuffers,
    ) -> None:
        before, self._device = call.signature, call.signature.tensors[0].device
        self._inputs = inputs.lend(call.regions, self._device)
        copy_all(self._inputs, call.memory)
        rebuild = before.restore(
            before.contents, [location.view(self._inputs) for location in call.locations]
        )
        arguments = rebuild(call.argument_entry)
        signature = StateSignature(self._device.type)
        signature.describe((call.method.__self__, arguments))

        def work() -> None:
            result = call.method(*arguments)
            signature.contents.clear()
            signature.describe((call.method.__self__, arguments))
            self._result = signature.describe(result)
            # With the inputs in front, a new view of an input is found to lie within it.
            new = signature.tensors[len(before.tensors) :]
            regions, locations, memory = find_regions([*self._inputs, *new])
            known = len(self._inputs)
            self._regions, self._locations = regions[known:], locations[known:]
            self._outputs = outputs.lend(self._regions, self._device)
            copy_all(self._outputs, memory[known:])

        try:
            self._launch = record(work)
        finally:
            before.restore(before.contents, before.tensors)
        self._changes = {n: x for n, x in signature.contents.items() if before.contents.get(n) != x}
        self._opaque = signature.opaque

    def dry_run(self, call: _Call) -> list[Tensor]:
        """Return all the call's tensors as a replay would leave them, and change no original."""
        copy_all(self._inputs, call.memory)
        self._launch()
        memory = [*self._inputs, *self._outputs]
        return [location.view(memory) for location in (*call.locations, *self._locations)]

    @staticmethod
    def collect_tensors(call: _Call, result: Any) -> list[Tensor]:
        """Return the tensors that correspond to those of `dry_run`, after the eager call."""
        call.signature.contents.clear()
        call.signature.describe((call.method.__self__, call.arguments))
        call.signature.describe(result)
        return call.signature.tensors

    def replay(self, call: _Call) -> Any:
        """Run the graph on the call's tensors, update the call's objects, and return its result."""
        copy_all(self._inputs, call.memory)
        self._launch()
        fresh = [region.allocate(self._device) for region in self._regions]
        writable = slice(call.writable)
        copy_all([*call.memory[writable], *fresh], [*self._inputs[writable], *self._outputs])
        memory, signature = [*call.memory, *fresh], call.signature
        tensors = [*signature.tensors, *(location.view(memory) for location in self._locations)]
        signature.opaque = self._opaque
        return signature.restore(self._changes, tensors)(self._result)


def _all_equal(first: Sequence[Tensor], second: Sequence[Tensor]) -> bool:
    """Compare tensors in pairs, where NaN equals NaN. This waits for the device only once."""
    if [x.shape for x in first] != [x.shape for x in second]:
        return False
    pairs = zip(first, second, strict=True)
    return not bool(torch.stack([((a != b) & ((a == a) | (b == b))).any() for a, b in pairs]).any())


def _remember(table: OrderedDict[Hashable, Any], key: Hashable, value: object) -> None:
    table[key] = value
    if len(table) > _CACHE_SIZE:
        table.popitem(last=False)


@cache
def _side_stream() -> torch.cuda.Stream:
    """Return a stream for captures, since the default stream cannot be captured."""
    return torch.cuda.Stream()


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Keep the collector from destroying an old graph, which would spoil a capture in progress."""
    with ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


@contextmanager
def _forbid_synchronisation() -> Iterator[None]:
    """Make torch raise before a synchronisation reaches CUDA, where it would break the capture."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


GRAPHS = GraphCache()
"""The one cache of this process."""
