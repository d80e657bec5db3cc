"""Vector functions against NumPy's and SciPy's, and the cache of compiled code."""

import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from scipy.special import ndtr

from algatross.backends.cpu.functions import exp, log, normal_cdf, tanh
from algatross.backends.cpu.vectors import LANES, floats_at, read, write


@njit
def all_four(x, out):
    for start in range(0, len(x), LANES):
        left = len(x) - start
        vector = read(floats_at(x, start), left)
        results = exp(vector), log(abs(vector)), tanh(vector), normal_cdf(vector)
        for row in range(4):
            write(floats_at(out[row], start), left, results[row])


def computed(x):
    out = np.full((4, len(x) + 1), 7, np.float32)
    all_four(np.float32(x), out)
    assert (out[:, -1] == 7).all()
    return out[:, :-1]


def test_they_are_good_to_about_a_millionth():
    x = np.float32(np.concatenate([np.linspace(-39, 80, 20000), np.geomspace(1e-20, 1, 101)]))
    found, x = computed(x), x.astype(float)
    np.testing.assert_allclose(found[0], np.exp(x), rtol=1e-6)
    np.testing.assert_allclose(found[1], np.log(abs(x)), rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(found[2], np.tanh(x), rtol=1.5e-6)
    np.testing.assert_allclose(found[3], ndtr(x), atol=1e-6)


def test_extremes_saturate_and_nan_stays():
    found = computed([-1e30, 1e30, np.nan])
    assert found[0, 0] == 0
    assert found[2, :2] == pytest.approx([-1, 1], abs=1e-6)
    assert found[3, :2].tolist() == [0, 1]
    assert np.isnan(found[:, 2]).all()


def test_a_second_process_compiles_nothing():
    code = """
import numpy as np
from algatross.backends.cpu import dense, layouts, vectors
net, cube = layouts.Dense.of([1, 1], 0, "tanh", []), np.ones((1, 1, 1), np.float32)
dense.run(net, np.float32([[2, 3]]), cube, cube, vectors.workspace(net.panel_rows))
assert cube.item() == 5
"""
    exec(code, {})
    code += "print(len(dense.run.stats.cache_hits), len(dense.run.stats.cache_misses))"
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"1", b"0"]
