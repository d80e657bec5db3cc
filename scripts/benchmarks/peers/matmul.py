"""Prints each BLAS library's best float32 matrix-product rate, in FLOP/s, as JSON."""

import json
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

_SIDES = (192, 384, 768, 1536)
_SECONDS = 0.25


def shortest(product: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < _SECONDS or len(times) < 3:
        started = time.perf_counter()
        product()
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    best: dict[str, float] = {}
    for side in _SIDES:
        a, b, out = torch.randn(3, side, side)
        products = {
            "NumPy": partial(np.matmul, a.numpy(), b.numpy(), out=out.numpy()),
            "torch": partial(torch.mm, a, b, out=out),
        }
        if torch.backends.mkldnn.is_available():
            linear = torch.nn.functional.linear
            products["oneDNN"] = partial(linear, a.to_mkldnn(), b.to_mkldnn())
        for name, product in products.items():
            best[name] = max(best.get(name, 0), 2 * side**3 / shortest(product))
    print(json.dumps(best))


if __name__ == "__main__":
    main()
