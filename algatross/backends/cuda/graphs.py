"""Runs a method as a CUDA graph: one launch in place of thousands, with the same results.

A graph belongs to no object. It is found by a description of all that the method can reach, and
tensors are copied into it and out again. So it also serves the next rollout's fresh controllers.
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

from algatross.backends.cuda.buffers import StaticBuffers, copy, spans_of
from algatross.backends.cuda.state import Census

Result = TypeVar("Result")
_KEPT = 256


class Graphs:
    """A call runs eagerly when it is first seen, and is captured if it comes again."""

    device_type = "cuda"

    def __init__(self) -> None:
        self.enabled = os.environ.get("ALGATROSS_CUDA_GRAPHS") != "0"
        self.counts: Counter[str] = Counter()
        """Calls that were `eager`, `captured`, `replayed` or `refused`."""
        self.clear()

    def clear(self) -> None:
        """Let go of all graphs, their memory and the objects that they know."""
        self._seen: OrderedDict[Hashable, object] = OrderedDict()
        self._known: OrderedDict[Hashable, _Graph] = OrderedDict()
        self._refused: set[Hashable] = set()
        self._stages = StaticBuffers(), StaticBuffers()
        self._first: torch.cuda.CUDAGraph | None = None

    def call(self, device: torch.device, method: Callable[..., Result], *arguments: Any) -> Result:
        """`method(*arguments)`, for a bound method that may change its object but no argument.

        All that varies must be held in attributes, lists, dicts and tuples. A Python value among
        them that differs makes it another call, so what changes at each call should be a tensor.
        """
        if device.type != self.device_type or not self.enabled:
            return method(*arguments)
        call = _Call(self.device_type, method, arguments)
        if graph := self._known.get(call.key):
            self._known.move_to_end(call.key)
        elif call.key in self._seen and call.kind not in self._refused:
            return self._capture(call)
        else:
            _remember(self._seen, call.key, call.census.opaque)
            self.counts["eager"] += 1
            return method(*arguments)
        self.counts["replayed"] += 1
        return graph.replay(call)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        """What launches the kernels of `work` again."""
        graph = torch.cuda.CUDAGraph()
        # Nothing in the pool outlives a replay, so all graphs can share the first one's.
        pool = self._first.pool() if self._first else None
        with torch.cuda.stream(_side_stream()), _undisturbed():
            graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                with _waits_refused():
                    work()
            finally:
                graph.capture_end()
                self._first = self._first or graph
        return graph.replay

    def _capture(self, call: "_Call") -> Any:
        """The call runs eagerly once more, and its graph is kept only if it gives the same bits."""
        fault = None
        try:
            graph = _Graph(call, self.record, *self._stages)
            rehearsed = graph.rehearse(call)
        except Exception as error:  # A true fault will show itself again in the eager call.
            fault = f"Capturing it raised {error!r}."
        result = call.method(*call.arguments)
        if not fault and not _same(rehearsed, graph.reached(call, result)):
            fault = "Its graph gave other numbers: is some of its state not in a tensor attribute?"
        if fault:
            self._refused.add(call.kind)
            warnings.warn(
                f"{call.method.__qualname__} cannot run as a CUDA graph, so it runs more slowly, "
                f"with the same results. {fault}",
                stacklevel=3,
            )
        else:
            _remember(self._known, call.key, graph)
        self.counts["refused" if fault else "captured"] += 1
        return result


class _Call:
    """A method, its arguments, and all that they hold just before it runs."""

    def __init__(self, device_type: str, method: Any, arguments: tuple[Any, ...]) -> None:
        self.method, self.arguments = method, arguments
        self.census = census = Census(device_type)
        census.describe(method.__self__)
        own = len(census.tensors)
        self.given = census.describe(arguments)
        self.spans, self.places, self.memory = spans_of(census.tensors)
        self.writable = 1 + max(place.span for place in self.places[:own])
        """The first spans, which are those of the method's own object."""
        self.kind = method.__func__, frozenset(census.opaque)
        self.key = _Key(
            self.kind,
            self.given,
            tuple(census.contents.values()),
            tuple(self.spans),
            tuple(self.places),
            census.tensors[0].device,
            torch.is_grad_enabled(),
        )


class _Key:
    """A long tuple, hashed once."""

    def __init__(self, *parts: Hashable) -> None:
        self._parts, self._hash = parts, hash(parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._parts == other._parts


class _Graph:
    """A call's kernels, and what it does to the objects that it reaches."""

    def __init__(
        self,
        call: _Call,
        record: Callable[[Callable[[], None]], Callable[[], None]],
        inputs: StaticBuffers,
        outputs: StaticBuffers,
    ) -> None:
        before, self._device = call.census, call.census.tensors[0].device
        self._inputs = inputs.lend(call.spans, self._device)
        copy(self._inputs, call.memory)
        given = before.refill(before.contents, [each.view(self._inputs) for each in call.places])
        arguments = given(call.given)
        census = Census(self._device.type)
        census.describe((call.method.__self__, arguments))

        def work() -> None:
            result = call.method(*arguments)
            census.contents.clear()
            census.describe((call.method.__self__, arguments))
            self._result = census.describe(result)
            # With the inputs in front, a new view of an input is found to lie within it.
            new = census.tensors[len(before.tensors) :]
            spans, places, memory = spans_of([*self._inputs, *new])
            known = len(self._inputs)
            self._spans, self._places = spans[known:], places[known:]
            self._outputs = outputs.lend(self._spans, self._device)
            copy(self._outputs, memory[known:])

        try:
            self._launch = record(work)
        finally:
            before.refill(before.contents, before.tensors)
        self._changes = {n: x for n, x in census.contents.items() if before.contents.get(n) != x}
        self._opaque = census.opaque

    def rehearse(self, call: _Call) -> list[Tensor]:
        """All the tensors of the call, as a replay would leave them. Nothing is changed."""
        copy(self._inputs, call.memory)
        self._launch()
        memory = [*self._inputs, *self._outputs]
        return [place.view(memory) for place in (*call.places, *self._places)]

    @staticmethod
    def reached(call: _Call, result: Any) -> list[Tensor]:
        """The same, after the eager call."""
        call.census.contents.clear()
        call.census.describe((call.method.__self__, call.arguments))
        call.census.describe(result)
        return call.census.tensors

    def replay(self, call: _Call) -> Any:
        copy(self._inputs, call.memory)
        self._launch()
        fresh = [span.new(self._device) for span in self._spans]
        own = slice(call.writable)
        copy([*call.memory[own], *fresh], [*self._inputs[own], *self._outputs])
        memory, census = [*call.memory, *fresh], call.census
        tensors = [*census.tensors, *(place.view(memory) for place in self._places)]
        census.opaque = self._opaque
        return census.refill(self._changes, tensors)(self._result)


def _same(first: Sequence[Tensor], second: Sequence[Tensor]) -> bool:
    """It waits for the device once."""
    if [x.shape for x in first] != [x.shape for x in second]:
        return False
    pairs = zip(first, second, strict=True)
    return not bool(torch.stack([((a != b) & ((a == a) | (b == b))).any() for a, b in pairs]).any())


def _remember(table: OrderedDict[Hashable, Any], key: Hashable, value: object) -> None:
    table[key] = value
    if len(table) > _KEPT:
        table.popitem(last=False)


@cache
def _side_stream() -> torch.cuda.Stream:
    """The default stream cannot be captured."""
    return torch.cuda.Stream()


@contextmanager
def _undisturbed() -> Iterator[None]:
    """If the collector destroyed an old graph during a capture, it would spoil the new one."""
    with ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


@contextmanager
def _waits_refused() -> Iterator[None]:
    """Have torch raise before a wait reaches CUDA, which would leave the capture broken."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


GRAPHS = Graphs()
"""This process's."""
