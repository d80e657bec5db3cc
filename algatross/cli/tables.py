"""Results as plain text."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from algatross.runs.listing import Listed

if TYPE_CHECKING:
    from algatross.inference.evaluate import Score


def score_tables(scores: Sequence["Score"]) -> str:
    """A table for each mainland, of means and their intervals."""
    tables = []
    for mainland, group in groupby(scores, lambda score: score.mainland):
        own = list(group)
        rows = [["team", *(["with"] if own[0].against else []), *own[0].objectives]]
        for score in own:
            met = [f"{score.against['mainland']} {score.against['team']}"] if score.against else []
            cells = [_mean(x, score.intervals[name]) for name, x in score.objectives.items()]
            rows.append([str(score.team), *met, *cells])
        title = f"{mainland}, epoch {own[0].epoch}, {own[0].episodes} episodes"
        title += ": means and 95% intervals" if own[0].episodes > 1 else ""
        tables.append(f"{title}\n{_aligned(rows, str.rjust)}")
    return "\n\n".join(tables)


def run_table(runs: Sequence[Listed]) -> str:
    rows = [["run", "status", "algorithm", "env", "epoch", "steps", "best"]]
    for run in runs:
        best = "; ".join(
            f"{mainland}: " + ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
            for mainland, scores in run.best.items()
        )
        tally = ["", ""] if run.epoch is None else [str(run.epoch), f"{run.env_steps:,}"]
        rows.append([run.run, run.status, run.algorithm, run.env, *tally, best or run.reason or ""])
    return _aligned(rows, str.ljust)


def _mean(mean: float, interval: tuple[float, float] | None) -> str:
    return f"{mean:.4g}" + (f" +- {interval[1] - mean:.2g}" if interval else "")


def _aligned(rows: Sequence[Sequence[str]], pad: Callable[[str, int], str]) -> str:
    """A name cannot start a line of its own, or steer the terminal."""
    rows = [[x if x.isprintable() else repr(x)[1:-1] for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(pad, row, widths)).rstrip() for row in rows)
