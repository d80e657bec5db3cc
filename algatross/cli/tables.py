"""Formats the results of commands as plain-text tables."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from algatross.runs.listing import RunSummary

if TYPE_CHECKING:
    from algatross.experiments.exploit import Exploitation
    from algatross.inference.evaluate import Score


def format_score_tables(scores: Sequence["Score"]) -> str:
    """Return a table for each mainland, of its teams' mean scores and their intervals."""
    tables = []
    for mainland, group in groupby(scores, lambda score: score.mainland):
        teams = list(group)
        bounded = [name for name in teams[0].constraints if name not in teams[0].objectives]
        rows = [["team", *(["with"] if teams[0].against else []), *teams[0].objectives, *bounded]]
        rows[0] += ["feasible"] if teams[0].constraints else []
        for score in teams:
            opponent = (
                [f"{score.against['mainland']} {score.against['team']}"] if score.against else []
            )
            cells = [_format_mean(x, score.intervals[name]) for name, x in score.objectives.items()]
            cells += [_format_mean(score.constraints[name], None) for name in bounded]
            cells += ["yes" if score.feasible else "no"] if score.constraints else []
            rows.append([str(score.team), *opponent, *cells])
        title = f"{mainland}, epoch {teams[0].epoch}, {teams[0].episodes} episodes"
        title += ": means and 95% intervals" if teams[0].episodes > 1 else ""
        tables.append(f"{title}\n{_align_columns(rows, str.rjust)}")
    return "\n\n".join(tables)


def format_exploitations(results: Sequence["Exploitation"]) -> str:
    """Return a table for each frozen team, of what a fresh opponent takes from each objective."""
    tables = []
    for each in results:
        rows = [["objective", "usual", "exploited", "gain"]]
        for name, gain in each.gains.items():
            means = [_format_mean(x[name], None) for x in (each.usual, each.exploited)]
            rows.append([name, *means, _format_mean(gain, each.intervals[name])])
        tables.append(
            f"{each.mainland}, epoch {each.epoch}, team {each.team}, {each.episodes} episodes: "
            f"against {each.usual_opponents}, and an opponent trained for {each.steps:,} steps\n"
            + _align_columns(rows, str.rjust)
        )
    return "\n\n".join(tables)


def format_run_table(runs: Sequence[RunSummary]) -> str:
    """Return the table of `algatross runs`, which has a line for each run."""
    rows = [["run", "status", "algorithm", "env", "epoch", "steps", "best"]]
    for run in runs:
        best = "; ".join(
            f"{mainland}: " + ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
            for mainland, scores in run.best.items()
        )
        progress = ["", ""] if run.epoch is None else [str(run.epoch), f"{run.env_steps:,}"]
        rows.append(
            [run.run, run.status, run.algorithm, run.env, *progress, best or run.reason or ""]
        )
    return _align_columns(rows, str.ljust)


def _format_mean(mean: float, interval: tuple[float, float] | None) -> str:
    return f"{mean:.4g}" + (f" +- {interval[1] - mean:.2g}" if interval else "")


def _align_columns(rows: Sequence[Sequence[str]], pad: Callable[[str, int], str]) -> str:
    """Pad the cells into columns.

    Unprintable characters are escaped, so that a name cannot start a line or control the terminal.
    """
    rows = [[x if x.isprintable() else repr(x)[1:-1] for x in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(pad, row, widths)).rstrip() for row in rows)
