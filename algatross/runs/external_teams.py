"""Teams of other runs that a config names. A run keeps its own copy of each."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from algatross.config.goals import Reference
from algatross.config.loader import to_config
from algatross.config.schema import Config
from algatross.core.errors import ConfigError, InputError, Key
from algatross.core.snapshot import Record, Table
from algatross.policies.front import Front
from algatross.runs.files import replace_file
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, select
from algatross.runs.trust import Trust, allow_networks, list_code


def references_in(config: Config) -> Iterator[tuple[Key, Reference]]:
    """Those that name another run."""
    units = [
        ((kind, n), u)
        for kind in ("islands", "mainlands")
        for n, u in getattr(config, kind).items()
    ]
    for key, unit in [((), config), *units]:
        for block in ("opponents", "eval_opponents"):
            for name, reference in getattr(unit, block, {}).items():
                if reference.run is not None:
                    yield (*key, block, name), reference


def load_external_team(reference: Reference, log_dir: str, trust: Trust) -> Front:
    """The team that `reference` selects."""
    assert reference.run is not None
    run = RunFolder(reference.run, log_dir)
    external_team = select(
        read_front(run.checkpoint(reference.epoch), reference.mainland), reference
    )
    allow_networks(run, external_team, trust)
    return external_team


def load_external_teams(config: Config, run: RunFolder | None, trust: Trust) -> dict[str, Front]:
    """By their reference's label: the copies in `run`, and the rest from their own runs."""
    external_teams = {}
    for key, reference in references_in(config):
        try:
            if run and (path := _path(run.path, reference.label)).exists():
                external_teams[reference.label] = _read(path)[1]
                allow_networks(run, external_teams[reference.label], trust)
            elif run and reference in dict(references_in(to_config(run.config_tree()))).values():
                raise InputError(f"{path}, the run's copy of this team, is missing. Restore it.")
            elif reference.label not in external_teams:
                # Workers import only what the config names, so that must be enough.
                external_teams[reference.label] = load_external_team(
                    reference, config.log_dir, list_code(config)
                )
        except InputError as error:
            raise ConfigError(str(error), key) from error
    return external_teams


def write_external_teams(run: Path, external_teams: Mapping[str, Front]) -> None:
    for label, external_team in external_teams.items():
        record, path = external_team.to_record(), _path(run, label)
        arrays = {name: np.ascontiguousarray(array) for name, array in record.arrays.items()}
        path.parent.mkdir(exist_ok=True)
        described = json.dumps(
            {"reference": json.loads(label), "sha256": _checksum(arrays), **record.state}
        )
        replace_file(path, safetensors.numpy.save(arrays, {"guest": described}))


def read_external_teams(run: Path) -> dict[str, Front]:
    return dict(map(_read, sorted(run.glob("guests/[0-9a-f]*.safetensors"))))


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def _path(run: Path, label: str) -> Path:
    return run / "guests" / f"{hashlib.sha256(label.encode()).hexdigest()[:16]}.safetensors"


def _read(path: Path) -> tuple[str, Front]:
    """Its label, and its teams."""
    try:
        with safetensors.safe_open(path, "np") as file:
            state = json.loads(file.metadata()["guest"])
        arrays = safetensors.numpy.load_file(path)
        if state["sha256"] != _checksum(arrays):
            raise ValueError("its checksum does not match")
        return json.dumps(state["reference"]), Front.from_record(
            Record(state, arrays, Table((), ()))
        )
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged ({error}).") from None
