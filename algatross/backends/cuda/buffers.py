"""Copies of tensors that keep their strides, their overlaps and their alignment.

CUDA kernels are chosen by strides and alignment, so only such a copy is sure to give the same bits.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_ALIGNMENT = 256  # bytes


class MemoryRegion(NamedTuple):
    """A contiguous range of memory that one tensor, or several overlapping ones, cover."""

    dtype: torch.dtype
    length: int
    misalignment: int
    """The number of elements from the previous aligned address to the region's start."""

    @property
    def aligned_bytes(self) -> int:
        """The size in bytes when both ends are extended to aligned addresses."""
        return (
            -(-(self.misalignment + self.length) * self.dtype.itemsize // _ALIGNMENT) * _ALIGNMENT
        )

    def allocate(self, device: torch.device) -> Tensor:
        """Allocate a flat tensor with this region's dtype, length and misalignment."""
        whole = torch.empty(self.misalignment + self.length, dtype=self.dtype, device=device)
        return whole[self.misalignment :] if self.misalignment else whole


class TensorLocation(NamedTuple):
    """Says where a tensor lies: the index of its region, and its offset and layout there."""

    region: int
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]

    def view(self, memory: Sequence[Tensor]) -> Tensor:
        """Return the tensor as a view into `memory`, which has a flat tensor for each region."""
        flat = memory[self.region]
        return flat.as_strided(self.shape, self.stride, flat.storage_offset() + self.offset)


def find_regions(
    tensors: Sequence[Tensor],
) -> tuple[list[MemoryRegion], list[TensorLocation], list[Tensor]]:
    """Group tensors into the memory regions that they share.

    Returns the regions in order of first use, each tensor's location, and a flat view of each
    region's memory.
    """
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
    regions = [
        MemoryRegion(tensors[n].dtype, lengths[n], _misalignment(tensors[n]) if starts[n] else 0)
        for n in numbers
    ]
    locations = [
        TensorLocation(
            numbers[first], (starts[n] - starts[first]) // tensors[n].itemsize, *shapes[n]
        )
        for n, first in enumerate(leaders)
    ]
    return regions, locations, [tensors[n].as_strided((lengths[n],), (1,)) for n in numbers]


def _misalignment(tensor: Tensor) -> int:
    """Use the offset in the storage, since a GPU's allocator aligns every storage."""
    return int(tensor.storage_offset()) % (_ALIGNMENT // tensor.itemsize)


def copy_all(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Copy each flat source tensor to its target, with one kernel launch for each dtype."""
    by_dtype: dict[torch.dtype, tuple[list[Tensor], list[Tensor]]] = defaultdict(lambda: ([], []))
    for target, source in zip(targets, sources, strict=True):
        if target.numel():
            by_dtype[target.dtype][0].append(target)
            by_dtype[target.dtype][1].append(source)
    with torch.inference_mode():
        for lists in by_dtype.values():
            torch._foreach_copy_(*lists)


class StaticBuffers:
    """Memory that is lent to one graph after another, so that each keeps its fixed addresses."""

    def __init__(self) -> None:
        self._memory = torch.empty(0)

    def lend(self, regions: Sequence[MemoryRegion], device: torch.device) -> list[Tensor]:
        """Return a flat tensor for each region. They overlap those of earlier calls."""
        needed = sum(region.aligned_bytes for region in regions)
        with torch.inference_mode(False):
            if needed > len(self._memory) or self._memory.device != device:
                size = max(needed, 2 * len(self._memory))  # Earlier users keep the old memory.
                self._memory = torch.empty(size, dtype=torch.uint8, device=device)
            storage, start, lent = self._memory.untyped_storage(), 0, []
            for region in regions:
                # These are not views: autograd would take a change to one as a change to all.
                flat = torch.empty(0, dtype=region.dtype, device=device)
                offset = start // region.dtype.itemsize + region.misalignment
                lent.append(flat.set_(storage, offset, (region.length,), (1,)))
                start += region.aligned_bytes
        return lent
