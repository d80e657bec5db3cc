"""Finds out whether a GPU works, by trying it. A count of devices says too little."""

import warnings
from typing import NamedTuple

import torch

_BUILDS = "./startup.sh on this machine picks a build of torch that its card can run"
# What torch's messages contain, and the cure for each.
_CURES = {
    "driver": f"Update NVIDIA's driver, or install torch for an older CUDA: {_BUILDS}",
    "kernel image": f"This build of torch has no kernels for the card: {_BUILDS}",
    "out of memory": "Other programs hold the card's memory: see nvidia-smi",
    "busy": "Another program has the card to itself: see nvidia-smi",
}


class Gpu(NamedTuple):
    """A GPU's memory in bytes, or else why it cannot be used and what would cure that."""

    memory: int = 0
    fault: str | None = None


def try_gpu() -> Gpu:
    """Multiply two matrices on this process's GPU, which then holds a CUDA context."""
    if not torch.backends.cuda.is_built():
        return Gpu(
            fault=f"torch {torch.__version__} is a build for CPUs. Install one with CUDA: {_BUILDS}"
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(2, 2, device="cuda")
            (ones @ ones).sum().item()
            return Gpu(torch.cuda.get_device_properties(ones.device).total_memory)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].partition(". ")[0].rstrip(".")
        cures = (cure for words, cure in _CURES.items() if words in cause.lower())
        return Gpu(fault=f"{cause}. {next(cures, 'Check nvidia-smi and CUDA_VISIBLE_DEVICES')}")
