"""Copies of tensors that keep their strides, their overlaps and their alignment.

Kernels are chosen by strides and alignment, so only such a copy is sure to give the same bits.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_ALIGNMENT = 256  # bytes


class Span(NamedTuple):
    """A stretch of memory that some tensors cover between them."""

    dtype: torch.dtype
    length: int
    skew: int
    """Elements from the last aligned address."""

    @property
    def room(self) -> int:
        """The bytes from that address to the next aligned one after its end."""
        return -(-(self.skew + self.length) * self.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT

    def new(self, device: torch.device) -> Tensor:
        whole = torch.empty(self.skew + self.length, dtype=self.dtype, device=device)
        return whole[self.skew :] if self.skew else whole


class Place(NamedTuple):
    """Where a tensor lies."""

    span: int
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]

    def view(self, memory: Sequence[Tensor]) -> Tensor:
        flat = memory[self.span]
        return flat.as_strided(self.shape, self.stride, flat.storage_offset() + self.offset)


def spans_of(tensors: Sequence[Tensor]) -> tuple[list[Span], list[Place], list[Tensor]]:
    """The spans in order of first use, each tensor's place, and each span's memory, flat."""
    shapes = [(x.shape, x.stride()) for x in tensors]
    starts = [x.data_ptr() if x.numel() else 0 for x in tensors]
    leaders, lengths = [0] * len(tensors), {}
    leader = end = 0
    for n in sorted(range(len(tensors)), key=starts.__getitem__):
        size = tensors[n].itemsize
        if starts[n] >= end:
            leader = n
        reach = 1 + sum((a - 1) * b for a, b in zip(*shapes[n], strict=True)) if starts[n] else 0
        end = max(end, starts[n] + reach * size)
        leaders[n], lengths[leader] = leader, (end - starts[leader]) // size
    numbers = {leader: number for number, leader in enumerate(dict.fromkeys(leaders))}
    spans = [
        Span(tensors[n].dtype, lengths[n], _skew(tensors[n]) if starts[n] else 0) for n in numbers
    ]
    places = [
        Place(numbers[first], (starts[n] - starts[first]) // tensors[n].itemsize, *shapes[n])
        for n, first in enumerate(leaders)
    ]
    return spans, places, [tensors[n].as_strided((lengths[n],), (1,)) for n in numbers]


def _skew(tensor: Tensor) -> int:
    """A GPU's allocator aligns every storage."""
    return int(tensor.storage_offset()) % (_ALIGNMENT // tensor.itemsize)


def copy(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Flat tensors, with one launch for each dtype."""
    by_dtype: dict[torch.dtype, tuple[list[Tensor], list[Tensor]]] = defaultdict(lambda: ([], []))
    for target, source in zip(targets, sources, strict=True):
        if target.numel():
            by_dtype[target.dtype][0].append(target)
            by_dtype[target.dtype][1].append(source)
    with torch.inference_mode():
        for lists in by_dtype.values():
            torch._foreach_copy_(*lists)


class StaticBuffers:
    """Memory that is lent to one user after another, so that each finds it at the same address."""

    def __init__(self) -> None:
        self._memory = torch.empty(0)

    def lend(self, spans: Sequence[Span], device: torch.device) -> list[Tensor]:
        needed = sum(span.room for span in spans)
        with torch.inference_mode(False):
            if needed > len(self._memory) or self._memory.device != device:
                size = max(needed, 2 * len(self._memory))  # Earlier users keep the old memory.
                self._memory = torch.empty(size, dtype=torch.uint8, device=device)
            storage, start, lent = self._memory.untyped_storage(), 0, []
            for span in spans:
                # Not as views, which autograd would take for one tensor when any of them changes.
                flat = torch.empty(0, dtype=span.dtype, device=device)
                offset = start // span.dtype.itemsize + span.skew
                lent.append(flat.set_(storage, offset, (span.length,), (1,)))
                start += span.room
        return lent
