"""Formats a study's main result as a LaTeX table."""

import math
from collections.abc import Sequence

from algatross.core.snapshot import Table
from algatross.studies.design import Method
from algatross.studies.results import SHARE, TaskResults
from algatross.studies.statistics import FEWEST_RUNS
from algatross.studies.tables import ALL_TASKS, group_tasks

_LEVEL = 0.05


def format_table(tasks: Sequence[TaskResults], summary: Table, improvement: Table) -> str:
    """Return a table of each method's share of hypervolume on each task. It needs `booktabs`."""
    methods = list(dict.fromkeys(method for each in tasks for method in each.methods))
    shares = {(x[0], Method(*x[1:3])): x[5:] for x in summary.rows if x[3] == SHARE}
    differ = {
        (x[0], frozenset([Method(*x[1:3]), Method(*x[3:5])]))
        for x in improvement.rows
        if x[-1] is not None and x[-1] < _LEVEL
    }
    rows = []
    for name, _, present in group_tasks(tasks):
        best = max(present, key=lambda method: shares[name, method][0], default=None)
        cells = dict.fromkeys(methods, "--")
        for method in present:
            value, low, high = shares[name, method]
            is_best = best and math.isclose(value, shares[name, best][0])
            cells[method] = rf"\textbf{{{100 * value:.1f}}}" if is_best else f"{100 * value:.1f}"
            cells[method] += r"$^\dagger$" * ((name, frozenset([method, best])) in differ)
            cells[method] += "" if low is None else f" [{100 * low:.1f}, {100 * high:.1f}]"
        title = r"\midrule All tasks" if name == ALL_TASKS else _escape(name)
        rows.append(" & ".join([title, *cells.values()]) + r" \\")
    caption = (
        r"Share of the hypervolume in per cent: interquartile mean over seeds, with a 95\% "
        f"bootstrap interval where there are at least {FEWEST_RUNS} seeds. The best of a row is "
        r"bold. $\dagger$ marks a method that differs from it by a Mann--Whitney test, at a false "
        rf"discovery rate of {100 * _LEVEL:g}\%."
    )
    lines = [
        r"% This needs \usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\begin{{tabular}}{{l{'r' * len(methods)}}}",
        r"\toprule",
        " & ".join(["Task", *(_escape(str(method)) for method in methods)]) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _escape(name: str) -> str:
    """Of LaTeX's special characters, a study's names may hold only the underscore."""
    return name.replace("_", r"\_")
