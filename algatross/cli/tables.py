"""Results as plain text."""

from collections.abc import Sequence
from itertools import groupby

from algatross.inference.evaluate import Score


def score_tables(scores: Sequence[Score]) -> str:
    """A table for each mainland, of means and standard errors."""
    tables = []
    for mainland, group in groupby(scores, lambda score: score.mainland):
        own = list(group)
        rows = [["team", *own[0].objectives]]
        for score in own:
            cells = [
                f"{x:.4g} +- {score.standard_errors[n]:.2g}" for n, x in score.objectives.items()
            ]
            rows.append([str(score.team), *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
        title = f"{mainland}, epoch {own[0].epoch}, {own[0].episodes} episodes"
        tables.append("\n".join([title, *lines]))
    return "\n\n".join(tables)
