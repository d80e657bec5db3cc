"""Puts the page together."""

import csv
import html
import json
import os
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

from algatross.core.errors import InputError
from algatross.runs.files import output_kind, write_output
from algatross.runs.folder import DEFAULT_LOG_DIR, RunFolder, runs_below
from algatross.runs.trust import Trust
from algatross.viz.report.data import RunData, read_run

# Shared among the runs, so that a page is about as large for any number.
_EPOCHS, _POINTS = 100, 500
_LEAST_EPOCHS, _LEAST_POINTS, _RUNS_IN_FULL = 3, 20, 3
_SCRIPTS = ("charts.js", "choice.js", "front.js", "team.js", "panels.js", "main.js")


def write_report(
    names: Sequence[str], out: str | None, seconds: float, trust: Trust, say: Callable[[str], None]
) -> Path:
    """Each name is a run, a study or a folder of runs. Filming teams takes at most `seconds`."""
    output_kind(out, "html", "htm")
    places = [_place(name) for name in names]
    runs = _read([run for place in places for run in _runs_at(place)])
    if not any(run.shown["epochs"] for run in runs):
        raise InputError(" ".join(note for run in runs for note in run.notes))
    films = {}
    if seconds:
        from algatross.viz.report.videos import films_of

        films = films_of(runs, seconds, trust)
    notes = [note for run in runs for note in run.notes]
    for note in notes:
        say(note)
    source_ids = [each if isinstance(each, Path) else each.path for each in places]
    data = {
        "runs": [{**x.shown, "mainlands": list(x.shown["mainlands"].values())} for x in runs],
        "films": films,
        "notes": notes,
        "summaries": [
            _rows(x / "summary.csv") for x in source_ids if (x / "summary.csv").is_file()
        ],
    }
    title = ", ".join(policy_source.resolve().name for policy_source in source_ids)
    default = source_ids[0] / "report.html" if len(source_ids) == 1 else Path("report.html")
    return write_output(out, default, _page(title, data).encode(errors="replace"))


def _place(name: str) -> RunFolder | Path:
    """A run, or a folder that has runs below it."""
    path = Path(name).expanduser()
    path = path if path.exists() else DEFAULT_LOG_DIR / path
    if path.is_dir() and not (path / "run.json").exists() and runs_below(path):
        return path
    return RunFolder(name)


def _runs_at(place: RunFolder | Path) -> list[tuple[RunFolder, bool]]:
    """Each, and whether it is a study's. Of those, only the ones that it reports on."""
    if isinstance(place, RunFolder):
        return [(place, False)]
    if not (place / "runs").is_dir() or not (
        (place / ".lock").exists() or (place / "runs.csv").exists()
    ):
        return [(RunFolder(path), False) for path in runs_below(place)]
    found = runs_below(place / "runs")
    if (place / "runs.csv").is_file():
        listed = {Path(row[-1]).parts[-4:] for row in _rows(place / "runs.csv") if row}
        found = [path for path in found if path.parts[-4:] in listed] or found
    return [(RunFolder(path), True) for path in found]


def _read(found: Sequence[tuple[RunFolder, bool]]) -> list[RunData]:
    """A run is named by as much of its path as tells it from the others."""
    distinct = {run.path.resolve(): (run, studied) for run, studied in found}
    common = os.path.commonpath([path.parent for path in distinct])
    share = min(1, _RUNS_IN_FULL / len(distinct))
    limits = max(int(_EPOCHS * share), _LEAST_EPOCHS), max(int(_POINTS * share), _LEAST_POINTS)
    runs = []
    for path, (run, studied) in distinct.items():
        name = path.relative_to(common).as_posix()
        method = ": ".join(path.parts[-3:-1]).removesuffix(": default")
        runs.append(read_run(run, name, method if studied else name, *limits))
    return runs


def _rows(path: Path) -> list[list[str]]:
    return list(csv.reader(path.read_text("utf-8-sig", "replace").splitlines()))


def _page(title: str, data: Any) -> str:
    own = resources.files(__package__) / "assets"
    plotly = resources.files("plotly") / "package_data" / "plotly.min.js"
    return Template((own / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=(own / "page.css").read_text("utf-8"),
        # With no "<" in it, no name can end the element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        plotly=plotly.read_text("utf-8"),
        script="\n".join((own / name).read_text("utf-8") for name in _SCRIPTS),
    )
