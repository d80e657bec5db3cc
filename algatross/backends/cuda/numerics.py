"""Controls the precision of a device's matrix products and convolutions."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from algatross.core.errors import ConfigError, Key


@contextmanager
def exact_convolutions(device: torch.device) -> Iterator[None]:
    """Make cuDNN's convolutions deterministic and full float32 within the block.

    By default cuDNN rounds to tf32, and may add in a different order each time.
    """
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark, cudnn.conv.fp32_precision
    cudnn.deterministic, cudnn.benchmark, cudnn.conv.fp32_precision = True, False, "ieee"
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark, cudnn.conv.fp32_precision = before


def products_in(precision: str, device: torch.device) -> AbstractContextManager[object]:
    """Return a context in which products and convolutions take operands of the given precision."""
    if precision == "float32":
        return nullcontext()
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)


def has_bf16(device: torch.device) -> bool:
    """Return whether the device multiplies bf16 in hardware. Emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    found = torch.cpu.get_capabilities()
    return any(found.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def check_precision(precision: str, device: torch.device, block: Key = ()) -> None:
    """Raise ConfigError if bf16 is asked of a device that lacks it.

    `block` is the config key under which the `learner` block that asks for it lies.
    """
    if precision == "bf16" and not has_bf16(device):
        lack = (
            "this GPU has no bf16 instructions (they came with Ampere). Use float32."
            if device.type == "cuda"
            else "this CPU has no bf16 instructions (AVX-512 BF16, AMX or Arm BF16), so bf16 would "
            "be slower. Use float32, or train on a GPU."
        )
        raise ConfigError(lack, (*block, "learner", "precision"))
