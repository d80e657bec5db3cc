"""What the page shows of a run, as JSON values."""

import hashlib
import json
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from algatross.config.loader import to_config
from algatross.core.errors import InputError
from algatross.policies.front import Front
from algatross.runs.checkpoints import Checkpoint
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front
from algatross.runs.metrics import Metrics, headlines
from algatross.viz.plot_data import evenly

_DIGITS = 5  # Of what is only drawn. Scores stay exact, since preferences are worked out on them.


@dataclass(frozen=True)
class Role:
    """A team that could be filmed."""

    film: str
    """Equal for teams with the same weights, whichever epoch they are from."""
    epoch: int
    mainland: str
    row: int


@dataclass
class RunData:
    folder: RunFolder
    shown: dict[str, Any]
    roles: list[Role] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_run(run: RunFolder, name: str, family: str, epochs: int, points: int) -> RunData:
    """At most so many `epochs`, and `points` on a curve. Runs of a `family` share a colour."""
    config, path = to_config(run.config_tree()), str(run.path.resolve())
    shown: dict[str, Any] = {
        "name": name,
        "family": family,
        "python": _literal(path),
        "shell": shlex.quote(path),
        "algorithm": config.algorithm.name,
        "env": config.env.name,
        "status": run.status,
        "config": (run.path / "config.yml").read_text("utf-8-sig", "replace"),
        "mainlands": {},
        "epochs": [],
        "curves": _curves(run.metrics(), points),
    }
    data = RunData(run, shown)
    saved = [each for each in run.epochs() if run.named_epoch is None or each <= run.named_epoch]
    for epoch in evenly(saved, epochs):
        try:
            shown["epochs"].append(_epoch(data, Checkpoint(run.epoch_folder(epoch))))
        except InputError as error:
            if run.epoch_folder(epoch).exists():  # Else a run in progress has just dropped it.
                data.notes.append(f"Epoch {epoch} of {name} is left out: {error}")
    if len(saved) > epochs:
        data.notes.append(f"{name}: {epochs} of its {len(saved)} checkpoints are shown.")
    if not saved:
        data.notes.append(f"{name} has no checkpoint yet.")
    return data


def _epoch(data: RunData, checkpoint: Checkpoint) -> dict[str, Any]:
    fronts = {name: read_front(checkpoint, name) for name in checkpoint.units["mainlands"]}
    archives = [_archive(checkpoint, name) for name in checkpoint.units["islands"]]
    topology, teams = checkpoint.topology(), {}
    for name, front in fronts.items():
        films = [_digest(data.folder, name, each) for each in front.teams.genomes]
        data.roles += [Role(film, checkpoint.epoch, name, row) for row, film in enumerate(films)]
        data.shown["mainlands"][name] = _mainland(name, front)
        teams[name] = {
            "ids": front.teams.ids.tolist(),
            "scores": front.scores.tolist(),
            "homes": front.teams.source_ids.tolist(),
            "films": films,
        }
    links = [dict(zip(topology.columns, row, strict=True)) for row in topology.rows]
    return {
        "epoch": checkpoint.epoch,
        "steps": checkpoint.env_steps,
        "fronts": list(teams.items()),
        "archives": [each for each in archives if each],
        "links": [
            [x["mainland"], x["island"], _short(float(x["probability"])), int(x["migrants"])]
            for x in links
            if "probability" in x
        ],
    }


def _mainland(name: str, front: Front) -> dict[str, Any]:
    return {
        "name": name,
        "python": _literal(name),
        "shell": shlex.quote(name),
        "agents": [slot.agent for slot in front.slots],
        "homes": [policy_source.name for policy_source in front.sources],
        "objectives": [{"name": n, "goal": each.goal} for n, each in front.objectives.items()],
    }


def _archive(checkpoint: Checkpoint, name: str) -> dict[str, Any] | None:
    """A plain learner's policy has a folder like an island's, but no archive."""
    arrays = checkpoint.record("islands", name).arrays
    if "members.descriptors" not in arrays:
        return None
    return {
        "name": name,
        "ids": arrays["members.ids"].tolist(),
        "fitness": [*map(_short, arrays["members.fitness"].tolist())],
        "axes": [[*map(_short, axis)] for axis in arrays["members.descriptors"].T[:2].tolist()],
    }


def _curves(history: Sequence[Metrics], points: int) -> dict[str, Any]:
    lines = evenly(history, points)
    keys = dict.fromkeys(key for line in lines for key in line)
    main = dict.fromkeys(key for line in lines for key in _main_keys(line))
    series = [[key, [_short(line.get(key)) for line in lines]] for key in keys]
    return {"series": series, "main": list(main)}


def _main_keys(line: Metrics) -> list[str]:
    """The mainlands' first."""
    units = {unit for unit, _, _ in headlines(line)}
    ends = ("/hypervolume", "/best_fitness", "/episode_return")
    best = [key for key in line if key.partition("/")[0] in units and "/best/" in key]
    volumes, *rest = ([key for key in line if key.endswith(end)] for end in ends)
    return [*volumes, *best, *(key for own in rest for key in own)]


def _short(value: Any) -> float | None:
    if type(value) is int:
        return value
    return float(f"{value:.{_DIGITS}g}") if type(value) is float and math.isfinite(value) else None


def _digest(run: RunFolder, mainland: str, genomes: Any) -> str:
    place = ascii((str(run.path), mainland)).encode()
    return hashlib.sha256(place + np.ascontiguousarray(genomes).tobytes()).hexdigest()[:12]


def _literal(text: str) -> str:
    """As Python reads it."""
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
