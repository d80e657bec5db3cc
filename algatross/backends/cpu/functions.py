"""Elementary functions of vectors. They are accurate to about 1e-6, and NaN stays NaN."""

import math

from algatross.backends.cpu.compiling import inlined, subroutine
from algatross.backends.cpu.vectors import Vector, exponent, power_of_two, where

_LOG_TWO = math.log(2)
_LOG_TWO_HEAD = 355 / 512  # It has so few bits that its product with an exponent is exact.


@inlined
def at_least(x: Vector, bound: Vector) -> Vector:
    """Return the larger of `x` and `bound`."""
    return where(x < bound, bound, x)


@inlined
def at_most(x: Vector, bound: Vector) -> Vector:
    """Return the smaller of `x` and `bound`."""
    return where(x > bound, bound, x)


@inlined
def clamp(x: Vector, low: Vector, high: Vector) -> Vector:
    """Limit `x` to the range from `low` to `high`."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


@inlined
def exp(x: Vector) -> Vector:
    """Return e to the power `x`. It is exactly 0 below −40, to avoid slow denormal products."""
    bounded = clamp(x, -40.0, 88.0)
    twos = round(where(bounded == bounded, bounded, 0.0) * (1 / _LOG_TWO))
    r = bounded - twos * _LOG_TWO_HEAD - twos * (_LOG_TWO - _LOG_TWO_HEAD)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return where(x < -40.0, 0.0, series * power_of_two(twos))


@inlined
def log(x: Vector) -> Vector:
    """Return the natural logarithm of a positive `x`."""
    twos = clamp(exponent(x * 2**0.5), -126.0, 126.0)
    near_one = x * power_of_two(-twos)
    s = (near_one - 1) / (near_one + 1)
    z = s * s
    return twos * _LOG_TWO + s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7))))


@inlined
def tanh(x: Vector) -> Vector:
    """Approximate tanh by a ratio of polynomials, a minimax fit on [0, 7.5]."""
    x = clamp(x, -7.5, 7.5)
    z = x * x
    above = 83748.605 + z * (10860.5642 + z * (250.997768 + z))
    below = 83748.605 + z * (38776.7135 + z * (2010.16917 + z * (20.5396352 + z * 0.0219955523)))
    return x * above / below


@subroutine
def normal_cdf(x: Vector) -> Vector:
    """Return the standard normal CDF, by formula 26.2.17 of Abramowitz and Stegun."""
    t = 1 / (1 + 0.2316419 * abs(x))
    series = 0.31938153 + t * (
        -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
    )
    tail = exp(-0.5 * x * x) * t * series * (1 / math.sqrt(2 * math.pi))
    return where(x < 0, tail, 1 - tail)
