"""Kernels that make one pass over a rollout's samples where torch would make several."""

from algatross.backends.cpu.compiling import kernel
from algatross.backends.cpu.functions import clamp
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Integers,
    broadcast,
    floats_at,
    read,
    sum_lanes,
    write,
)

# This many samples are summed in float32 before their sum is added to a float64 total.
_FLOAT32_CHUNK = 1024


@kernel
def moments(samples: Floats, weights: Floats, out: Floats) -> None:
    """Write the (2, K, F) mean and variance of (K, F, N) samples that have (K, 1, N) weights."""
    length = samples.shape[2]
    for k in range(len(samples)):
        count = 0.0
        for n in range(length):
            count += weights[k, 0, n]
        for row in range(samples.shape[1]):
            mean = 0.0
            for power in range(2):
                whole = 0.0
                for start in range(0, length, _FLOAT32_CHUNK):
                    partial = broadcast(0)
                    for n in range(start, min(start + _FLOAT32_CHUNK, length), LANES):
                        x = read(floats_at(samples[k], row * length + n), length - n) - mean
                        weighted = x * read(floats_at(weights[k], n), length - n)
                        partial += weighted * x if power else weighted
                    whole += sum_lanes(partial)
                out[power, k, row] = mean = whole / max(count, 1.0)


@kernel
def scale(features: Floats, means: Floats, scales: Floats, clip: float, out: Floats) -> None:
    """Standardise (K, F, N) features by (K, F, 1) means and scales, and clip them, into `out`."""
    length = features.shape[2]
    for k in range(len(features)):
        for row in range(features.shape[1]):
            mean, factor = means[k, row, 0], scales[k, row, 0]
            source, target = floats_at(features[k, row], 0), floats_at(out[k, row], 0)
            for n in range(0, length, LANES):
                x = (read(floats_at(source, n), length - n) - mean) * factor
                write(floats_at(target, n), length - n, clamp(x, -clip, clip))


@kernel
def regroup(values: Floats, cells: Integers, out: Floats) -> None:
    """Gather the (K, N) cells of (T, ·, A·B) values into (K, F, T, N) `out`."""
    count, rows, steps, length = out.shape
    for t in range(steps):
        for row in range(rows):
            source = floats_at(values[t, row], 0)
            for k in range(count):
                columns, target = cells[k], floats_at(out[k, row, t], 0)
                for n in range(length):
                    target[n] = source[columns[n]]
