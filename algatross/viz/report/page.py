"""Assembles the report from its runs' data, its scripts and its HTML template."""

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
from algatross.runs.files import check_output_format, write_output
from algatross.runs.folder import DEFAULT_LOG_DIR, RunFolder, find_runs
from algatross.runs.trust import Trust
from algatross.viz.report.data import RunData, read_run

# The most epochs, and points on a curve, that a run may show. With more than `_RUNS_IN_FULL` runs,
# each gets a share of them, so that the page is about as large for any number of runs.
_MAX_EPOCHS, _MAX_POINTS = 100, 500
_MIN_EPOCHS, _MIN_POINTS, _RUNS_IN_FULL = 3, 20, 3
_SCRIPTS = ("charts.js", "choice.js", "front.js", "team.js", "panels.js", "main.js")


def write_report(
    names: Sequence[str], out: str | None, seconds: float, trust: Trust, say: Callable[[str], None]
) -> Path:
    """Write the report, and return its path.

    Each of `names` is a run, a study or a folder of runs. No new video of a team is begun after
    `seconds` of recording. `say` is called with each note about what the page leaves out.
    """
    check_output_format(out, "html", "htm")
    places = [_locate(name) for name in names]
    runs = _read_runs([run for place in places for run in _list_runs_at(place)])
    if not any(run.shown["epochs"] for run in runs):
        raise InputError(" ".join(note for run in runs for note in run.notes))
    videos = {}
    if seconds:
        from algatross.viz.report.videos import record_videos

        videos = record_videos(runs, seconds, trust)
    notes = [note for run in runs for note in run.notes]
    for note in notes:
        say(note)
    folders = [each if isinstance(each, Path) else each.path for each in places]
    data = {
        "runs": [{**x.shown, "mainlands": list(x.shown["mainlands"].values())} for x in runs],
        "films": videos,
        "notes": notes,
        "summaries": [
            _read_csv(x / "summary.csv") for x in folders if (x / "summary.csv").is_file()
        ],
    }
    title = ", ".join(folder.resolve().name for folder in folders)
    default = folders[0] / "report.html" if len(folders) == 1 else Path("report.html")
    return write_output(out, default, _fill_template(title, data).encode(errors="replace"))


def _locate(name: str) -> RunFolder | Path:
    """Return the run that `name` stands for, or the path of a folder that has runs below it."""
    path = Path(name).expanduser()
    path = path if path.exists() else DEFAULT_LOG_DIR / path
    if path.is_dir() and not (path / "run.json").exists() and find_runs(path):
        return path
    return RunFolder(name)


def _list_runs_at(place: RunFolder | Path) -> list[tuple[RunFolder, bool]]:
    """List the runs at `place`, each with whether it belongs to a study.

    Of a study's runs, only those that its own report covers are listed.
    """
    if isinstance(place, RunFolder):
        return [(place, False)]
    if not (place / "runs").is_dir() or not (
        (place / ".lock").exists() or (place / "runs.csv").exists()
    ):
        return [(RunFolder(path), False) for path in find_runs(place)]
    found = find_runs(place / "runs")
    if (place / "runs.csv").is_file():
        listed = {Path(row[-1]).parts[-4:] for row in _read_csv(place / "runs.csv") if row}
        found = [path for path in found if path.parts[-4:] in listed] or found
    return [(RunFolder(path), True) for path in found]


def _read_runs(found: Sequence[tuple[RunFolder, bool]]) -> list[RunData]:
    """Read each run once, and name it by as much of its path as tells it from the others."""
    distinct = {run.path.resolve(): (run, in_study) for run, in_study in found}
    common = os.path.commonpath([path.parent for path in distinct])
    share = min(1, _RUNS_IN_FULL / len(distinct))
    limits = max(int(_MAX_EPOCHS * share), _MIN_EPOCHS), max(int(_MAX_POINTS * share), _MIN_POINTS)
    runs = []
    for path, (run, in_study) in distinct.items():
        name = path.relative_to(common).as_posix()
        method = ": ".join(path.parts[-3:-1]).removesuffix(": default")
        runs.append(read_run(run, name, method if in_study else name, *limits))
    return runs


def _read_csv(path: Path) -> list[list[str]]:
    return list(csv.reader(path.read_text("utf-8-sig", "replace").splitlines()))


def _fill_template(title: str, data: Any) -> str:
    assets = resources.files(__package__) / "assets"
    plotly = resources.files("plotly") / "package_data" / "plotly.min.js"
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        title=html.escape(title),
        style=(assets / "page.css").read_text("utf-8"),
        # Escaping "<" keeps a name in the data from closing the <script> element.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        plotly=plotly.read_text("utf-8"),
        script="\n".join((assets / name).read_text("utf-8") for name in _SCRIPTS),
    )
