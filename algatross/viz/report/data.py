"""Reads what the report shows of a run, as JSON values for the page's scripts."""

import hashlib
import json
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from algatross.config.loader import to_config
from algatross.core.errors import InputError
from algatross.core.snapshot import Record
from algatross.policies.front import Front
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import HALL, LEAGUE, list_rivals, read_front
from algatross.runs.metrics import Metrics, extract_headlines
from algatross.viz.plot_data import subsample

# Significant digits of values that are only drawn. Scores stay exact, because the page applies
# preferences to them.
_DIGITS = 5


@dataclass(frozen=True)
class VideoCandidate:
    """A team of a saved front, of which the report may include a video."""

    digest: str
    """A hash that is equal for a mainland's teams with the same weights, whatever their epoch."""
    epoch: int
    mainland: str
    row: int


@dataclass
class RunData:
    """One run's part of the report."""

    folder: RunFolder
    shown: dict[str, Any]
    """The JSON values that are embedded in the page."""
    candidates: list[VideoCandidate] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Messages that tell the reader what has been left out, and why."""


def read_run(run: RunFolder, name: str, family: str, epochs: int, points: int) -> RunData:
    """Read at most `epochs` checkpoints of a run, and at most `points` points of each curve.

    `name` labels the run on the page. Runs with the same `family` are drawn in the same colour.
    """
    config, path = to_config(run.config_tree()), str(run.path.resolve())
    shown: dict[str, Any] = {
        "name": name,
        "family": family,
        "python": _quote_for_python(path),
        "shell": shlex.quote(path),
        "algorithm": config.algorithm.name,
        "env": config.env.name,
        "status": run.status,
        "config": (run.path / "config.yml").read_text("utf-8-sig", "replace"),
        "mainlands": {},
        "epochs": [],
        "crossPlay": [],
        "curves": _collect_curves(history := run.metrics(), points),
        "lastEpoch": history[-1]["epoch"] if history else 0,
    }
    data = RunData(run, shown)
    saved = [each for each in run.epochs() if run.named_epoch is None or each <= run.named_epoch]
    for epoch in subsample(saved, epochs):
        try:
            shown["epochs"].append(_describe_epoch(data, Checkpoint(run.epoch_folder(epoch))))
        except InputError as error:
            if run.epoch_folder(epoch).exists():  # If not, a live run has just deleted it.
                data.notes.append(f"Epoch {epoch} of {name} is left out: {error}")
    if shown["epochs"]:
        shown["crossPlay"] = _describe_cross_play(run, shown["epochs"][-1]["epoch"])
    if len(saved) > epochs:
        data.notes.append(f"{name}: {epochs} of its {len(saved)} checkpoints are shown.")
    if not saved:
        data.notes.append(f"{name} has no checkpoint yet.")
    return data


def _describe_epoch(data: RunData, checkpoint: Checkpoint) -> dict[str, Any]:
    """Describe a checkpoint, and add its mainlands and its video candidates to `data`."""
    fronts = {name: read_front(checkpoint, name) for name in checkpoint.units["mainlands"]}
    archives = [_describe_archive(checkpoint, name) for name in checkpoint.units["islands"]]
    topology, teams = checkpoint.topology(), {}
    for name, front in fronts.items():
        digests = [
            _hash_team(data.folder, name, front.teams.compute_digest(row))
            for row in range(len(front.teams))
        ]
        data.candidates += [
            VideoCandidate(digest, checkpoint.epoch, name, row)
            for row, digest in enumerate(digests)
        ]
        data.shown["mainlands"][name] = _describe_mainland(name, front)
        teams[name] = {
            "ids": front.teams.ids.tolist(),
            "scores": front.scores.tolist(),
            "homes": front.teams.source_ids.tolist(),
            "films": digests,
        }
        if front.constraints:
            teams[name]["constraints"] = [[x, front.columns[x].tolist()] for x in front.constraints]
            teams[name]["infeasible"] = front.describe_infeasibility()
        if front.against:
            teams[name]["against"] = list(front.against.items())
        if front.teams.present is not None:
            teams[name]["present"] = front.teams.present.astype(int).tolist()
            teams[name]["counts"] = [[kind, x.tolist()] for kind, x in front.counts.items()]
    links = [dict(zip(topology.columns, row, strict=True)) for row in topology.rows]
    return {
        "epoch": checkpoint.epoch,
        "steps": checkpoint.env_steps,
        "fronts": list(teams.items()),
        "archives": [item for item in archives if item],
        "links": [
            [
                link["mainland"],
                link["island"],
                _round_for_drawing(float(link["probability"])),
                int(link["migrants"]),
            ]
            for link in links
            if "probability" in link
        ],
    }


def _describe_cross_play(run: RunFolder, epoch: int) -> list[dict[str, Any]]:
    """Return a table of epoch against epoch for each side, rival and objective."""
    checkpoint, tables = Checkpoint(run.epoch_folder(epoch)), []
    records = {name: checkpoint.record("mainlands", name) for name in checkpoint.units["mainlands"]}
    for name, record in records.items():
        for number, rival in enumerate(list_rivals(checkpoint, name)):
            (own, rows), (theirs, columns) = map(_find_champions, (record, records[rival]))
            scores = record.arrays[f"{LEAGUE}.scores.{number}"][rows][:, columns]
            tables += [
                {
                    "mainland": name,
                    "rival": rival,
                    "objective": {"name": objective, "goal": measure["goal"]},
                    "epochs": [own, theirs],
                    "scores": [[*map(_round_for_drawing, row)] for row in scores[..., m].tolist()],
                }
                for m, (objective, measure) in enumerate(record.state["objectives"].items())
            ]
    return tables


def _find_champions(record: Record) -> tuple[list[int], list[int]]:
    """Return the epochs for which the hall of fame has a team, and those teams' rows in it."""
    epochs, teams = record.arrays[f"{HALL}.champions"].T.tolist()
    return epochs, [*map(record.arrays[f"{HALL}.ids"].tolist().index, teams)]


def _describe_mainland(name: str, front: Front) -> dict[str, Any]:
    return {
        "name": name,
        "python": _quote_for_python(name),
        "shell": shlex.quote(name),
        "agents": [slot.agent for slot in front.slots],
        "homes": [source.name for source in front.sources],
        "objectives": [{"name": n, "goal": each.goal} for n, each in front.objectives.items()],
    }


def _describe_archive(checkpoint: Checkpoint, name: str) -> dict[str, Any] | None:
    """Describe an island's archive, or return None if it has none.

    A single-team learner's policy is saved like an island, but without an archive.
    """
    arrays = checkpoint.record("islands", name).arrays
    if "members.descriptors" not in arrays:
        return None
    return {
        "name": name,
        "ids": arrays["members.ids"].tolist(),
        "fitness": [*map(_round_for_drawing, arrays["members.fitness"].tolist())],
        "axes": [
            [*map(_round_for_drawing, axis)]
            for axis in arrays["members.descriptors"].T[:2].tolist()
        ],
    }


def _collect_curves(history: Sequence[Metrics], points: int) -> dict[str, Any]:
    lines = subsample(history, points)
    keys = dict.fromkeys(key for line in lines for key in line)
    main = dict.fromkeys(key for line in lines for key in _find_main_keys(line))
    series = [[key, [_round_for_drawing(line.get(key)) for line in lines]] for key in keys]
    return {"series": series, "main": list(main)}


def _find_main_keys(line: Metrics) -> list[str]:
    """Return the metrics that the page plots by default, with those of the mainlands first."""
    units = {unit for unit, _, _ in extract_headlines(line)}
    ends = ("/hypervolume", "/best_fitness", "/episode_return")
    best = [key for key in line if key.partition("/")[0] in units and "/best/" in key]
    volumes, *rest = ([key for key in line if key.endswith(end)] for end in ends)
    return [*volumes, *best, *(key for keys in rest for key in keys)]


def _round_for_drawing(value: Any) -> float | None:
    if type(value) is int:
        return value
    return float(f"{value:.{_DIGITS}g}") if type(value) is float and math.isfinite(value) else None


def _hash_team(run: RunFolder, mainland: str, digest: bytes) -> str:
    place = ascii((str(run.path), mainland)).encode()
    return hashlib.sha256(place + digest).hexdigest()[:12]


def _quote_for_python(text: str) -> str:
    """Return `text` as a Python string literal."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
