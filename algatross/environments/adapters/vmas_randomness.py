"""Makes VMAS's randomness follow from seeds, although its scenarios use the global generators."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from algatross.environments.randomness import hash_counters

_BLOCK = 16  # At least this many numbers are hashed at a time for each world.


class GeneratorStates:
    """Keeps private states for the global generators, which are swapped in while VMAS runs.

    Those of NumPy and Python are slow to swap, so `torch_only` leaves them out.
    """

    def __init__(self, seed: int, device: torch.device, torch_only: bool = False) -> None:
        self._generators = [torch.default_generator]
        if device.type == "cuda":
            index = torch.cuda.current_device() if device.index is None else device.index
            torch.cuda.init()
            self._generators.append(torch.cuda.default_generators[index])
        self._seed, self._torch_only = seed, torch_only
        self._states: list[Any] | None = None

    @contextmanager
    def active(self) -> Iterator[None]:
        """Let the block draw from the private states, and then put the caller's states back."""
        outside = self._read()
        try:
            if self._states is None:
                self._seed_generators()
            else:
                self._write(self._states)
            yield
        finally:
            self._states = self._read()
            self._write(outside)

    def _seed_generators(self) -> None:
        # torch's CPU generator, like NumPy's, keeps only 32 bits.
        seed = (self._seed ^ (self._seed >> 32)) % 2**32
        for generator in self._generators:
            generator.manual_seed(seed)
        if not self._torch_only:
            np.random.seed(seed)
            random.seed(seed)

    def _read(self) -> list[Any]:
        states = [generator.get_state() for generator in self._generators]
        return states if self._torch_only else [*states, np.random.get_state(), random.getstate()]

    def _write(self, states: list[Any]) -> None:
        for generator, state in zip(self._generators, states, strict=False):
            generator.set_state(state)
        if not self._torch_only:
            np.random.set_state(states[-2])
            random.setstate(states[-1])


class PerWorldRandomMode(TorchFunctionMode):
    """Gives each world its own random numbers, by intercepting torch's random functions.

    While the mode is entered, row b of a random tensor with one row per world comes from
    `seeds[b]`. Any other draw goes to the global generator as usual.
    """

    def __init__(self, seeds: Tensor) -> None:
        super().__init__()
        self._seeds = seeds
        self._hashed = 0
        self._pool = torch.empty(0, len(seeds), device=seeds.device)
        self._draws: dict[Any, Callable[..., Tensor | None]] = {
            Tensor.uniform_: self._uniform,
            Tensor.normal_: self._normal,
            torch.rand: lambda *size, **options: self._uniform(torch.empty(*size, **options)),
            torch.randn: lambda *size, **options: self._normal(torch.empty(*size, **options)),
            torch.rand_like: lambda x, **options: self._uniform(torch.empty_like(x, **options)),
            torch.randn_like: lambda x, **options: self._normal(torch.empty_like(x, **options)),
            torch.randint: self._integers,
        }

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        draw = self._draws.get(func)
        if draw is not None and not kwargs.keys() & {"generator", "out", "from", "to"}:
            result = draw(*args, **kwargs)
            if result is not None:
                return result
        return func(*args, **kwargs)

    def _take(self, like: Tensor) -> Tensor | None:
        """Draw numbers in (0, 1) shaped like `like`, or None unless it has one row per world."""
        if like.shape[:1] != self._seeds.shape:
            return None
        count = like[0].numel()
        if len(self._pool) < count:
            end = self._hashed + max(count, _BLOCK)
            counters = torch.arange(self._hashed, end, device=self._seeds.device)[:, None]
            more = ((hash_counters(self._seeds, counters) >> 40).float() + 0.5) / 2**23
            self._pool, self._hashed = torch.cat([self._pool, more]), end
        taken, self._pool = self._pool[:count], self._pool[count:]
        return taken.T.reshape(like.shape)

    def _uniform(self, out: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor | None:
        draws = self._take(out) if low <= high else None  # torch reports a reversed range.
        return None if draws is None else out.copy_(low + (high - low) * draws)

    def _normal(self, out: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor | None:
        draws = self._take(out)
        return None if draws is None else out.copy_(mean + std * torch.special.ndtri(draws))

    def _integers(self, *args: Any, **options: Any) -> Tensor | None:
        named = [options.pop(name) for name in ("low", "high", "size") if name in options]
        low, high, size = [0, *args, *named][-3:]
        out = torch.empty(size, **{"dtype": torch.int64, **options})
        draws = self._take(out) if 0 < high - low <= 2**16 else None
        return None if draws is None else out.copy_(low + (draws.double() * (high - low)).floor())
