"""The built-in archives and emitters: pyribs' own, with defaults that suit policies.

pyribs takes seconds to import, so each factory imports it only when it is called. Keyword-only
parameters are supplied by the island; the others come from `params`.
"""

import math
from typing import Annotated, Any

from pydantic import Field

from algatross.config.base import Count, NonNegative, Number, Positive

Ranges = tuple[tuple[Number, Number], ...]
Several = Annotated[int, Field(ge=2)]
Even = Annotated[int, Field(ge=2, multiple_of=2)]
# Built-in descriptors have unit deviation in each dimension.
_RANGE = (-2.5, 2.5)


def proximity(
    k_neighbors: Count = 3,
    novelty_threshold: NonNegative | None = None,
    *,
    measure_dim: int,
    common: dict[str, Any],
) -> Any:
    """Takes a policy that is novel, or else one that is fitter than its nearest neighbour."""
    from ribs.archives import ProximityArchive

    return ProximityArchive(
        measure_dim=measure_dim,
        k_neighbors=k_neighbors,
        novelty_threshold=math.sqrt(measure_dim) / 2
        if novelty_threshold is None
        else novelty_threshold,
        local_competition=True,
        initial_capacity=32,
        **common,
    )


def grid(
    bins: Count = 4, ranges: Ranges | None = None, *, measure_dim: int, common: dict[str, Any]
) -> Any:
    """Keeps the fittest of each cell, with `bins` cells along each dimension."""
    from ribs.archives import GridArchive

    return GridArchive(dims=[bins] * measure_dim, ranges=ranges or [_RANGE] * measure_dim, **common)


def cvt(
    cells: Count = 32, ranges: Ranges | None = None, *, measure_dim: int, common: dict[str, Any]
) -> Any:
    """Keeps the fittest of each of `cells` regions of about equal size."""
    from ribs.archives import CVTArchive

    ranges = ranges or (_RANGE,) * measure_dim
    return CVTArchive(centroids=cells, ranges=ranges, samples=50 * cells, **common)


def gaussian(sigma: NonNegative = 0.01, batch_size: Count = 4, *, common: dict[str, Any]) -> Any:
    """Proposes a member plus Gaussian noise."""
    from ribs.emitters import GaussianEmitter

    return GaussianEmitter(sigma=sigma, batch_size=batch_size, **common)


def iso_line(
    iso_sigma: NonNegative = 0.01,
    line_sigma: NonNegative = 0.2,
    batch_size: Count = 4,
    *,
    common: dict[str, Any],
) -> Any:
    """Proposes a member that is moved along the line to another, plus Gaussian noise."""
    from ribs.emitters import IsoLineEmitter

    return IsoLineEmitter(
        iso_sigma=iso_sigma, line_sigma=line_sigma, batch_size=batch_size, **common
    )


def sep_cma_es(sigma: Positive = 0.02, batch_size: Several = 6, *, common: dict[str, Any]) -> Any:
    """Proposes the samples of CMA-ES with a diagonal covariance."""
    return _make_strategy("sep_cma_es", sigma, batch_size, common)


def lm_ma_es(sigma: Positive = 0.02, batch_size: Several = 6, *, common: dict[str, Any]) -> Any:
    """Proposes the samples of the limited-memory matrix adaptation evolution strategy."""
    return _make_strategy("lm_ma_es", sigma, batch_size, common)


def openai_es(sigma: Positive = 0.02, batch_size: Even = 6, *, common: dict[str, Any]) -> Any:
    """Proposes mirrored samples, and follows the gradient that they estimate with Adam."""
    return _make_strategy("openai_es", sigma, batch_size, common)


def _make_strategy(name: str, sigma: float, batch_size: int, common: dict[str, Any]) -> Any:
    from ribs.emitters import EvolutionStrategyEmitter

    # A strategy moves by its own samples, before PPO. Restarting it from a member after a few
    # iterations is what hands it the progress that PPO has made.
    return EvolutionStrategyEmitter(
        es=name, sigma0=sigma, batch_size=batch_size, selection_rule="mu", restart_rule=4, **common
    )
