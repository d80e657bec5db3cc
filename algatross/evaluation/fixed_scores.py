"""Scores against fixed opponents, for a front that is kept against changing ones."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from algatross.evaluation.pareto_archive import ParetoArchive, Scores
from algatross.policies.teams import Integers


@dataclass(frozen=True)
class FixedScores:
    """What a front's reported teams score against the `eval_opponents`, on test episodes.

    A run's progress is measured on these, so that its epochs can be compared.
    """

    ids: Integers
    scores: Scores
    reference_point: Scores
    config_hash: NDArray[np.uint64]

    def compute_metrics(self, archive: ParetoArchive) -> dict[str, float]:
        """Return the front's indicators and its best scores against those opponents."""
        front = archive.kept.only(archive.reported_rows)
        front = replace(front, scores=self.scores)
        measured = replace(archive, kept=front, reference_point=self.reference_point)
        return {
            k: x
            for k, x in measured.compute_metrics().items()
            if not k.startswith(("front_size", "count/"))
        }

    def to_arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the arrays that a run folder holds, with `prefix` before their names."""
        return {f"{prefix}.{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Self | None:
        """Undo `to_arrays`, or return None if there are no such arrays."""
        if f"{prefix}.ids" not in arrays:
            return None
        return cls(*(arrays[f"{prefix}.{each.name}"] for each in fields(cls)))
