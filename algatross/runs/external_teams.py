"""Loads the teams of other runs that a config names as opponents.

A run keeps a copy of each in its `guests/` folder, so that it does not depend on the other run.
"""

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
from algatross.runs.fronts import read_selected
from algatross.runs.trust import Trust, allow_networks, list_code


def find_run_references(config: Config) -> Iterator[tuple[Key, Reference]]:
    """Yield each opponent in the config that names another run, with its key in the config."""
    units = [
        ((kind, n), u)
        for kind in ("islands", "mainlands")
        for n, u in getattr(config, kind).items()
    ]
    for key, unit in [((), config), *units]:
        for block in ("opponents", "eval_opponents"):
            for name, reference in getattr(unit, block, {}).items():
                yield from (((*key, block, name), x) for x in reference.parts if x.run is not None)


def load_external_team(reference: Reference, log_dir: str, trust: Trust) -> Front:
    """Load the team that `reference` selects from another run, or its equilibrium."""
    assert reference.run is not None
    run = RunFolder(reference.run, log_dir)
    team = read_selected(run.checkpoint(reference.epoch), reference)
    allow_networks(run, team, trust)
    return team


def load_external_teams(config: Config, run: RunFolder | None, trust: Trust) -> dict[str, Front]:
    """Load every external team that `config` names, keyed by its reference's label.

    A team is read from its copy in `run` if there is one, and otherwise from its original run.
    """
    teams = {}
    for key, reference in find_run_references(config):
        try:
            if run and (path := _locate_copy(run.path, reference.label)).exists():
                teams[reference.label] = _read_copy(path)[1]
                allow_networks(run, teams[reference.label], trust)
            elif run and reference in (
                x for _, x in find_run_references(to_config(run.config_tree()))
            ):
                raise InputError(f"{path}, the run's copy of this team, is missing. Restore it.")
            elif reference.label not in teams:
                # Workers import only the code that the config names, so only that is trusted.
                teams[reference.label] = load_external_team(
                    reference, config.log_dir, list_code(config)
                )
        except InputError as error:
            raise ConfigError(str(error), key) from error
    return teams


def write_external_teams(run: Path, teams: Mapping[str, Front]) -> None:
    """Save a copy of each team in the run's `guests/` folder. `teams` is keyed by label."""
    for label, team in teams.items():
        record, path = team.to_record(), _locate_copy(run, label)
        arrays = {name: np.ascontiguousarray(array) for name, array in record.arrays.items()}
        path.parent.mkdir(exist_ok=True)
        metadata_json = json.dumps(
            {"reference": json.loads(label), "sha256": _checksum(arrays), **record.state}
        )
        replace_file(path, safetensors.numpy.save(arrays, {"guest": metadata_json}))


def read_external_teams(run: Path) -> dict[str, Front]:
    """Read every copy in the run's `guests/` folder, keyed by its reference's label."""
    return dict(map(_read_copy, sorted(run.glob("guests/[0-9a-f]*.safetensors"))))


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> str:
    return hashlib.sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays))).hexdigest()


def _locate_copy(run: Path, label: str) -> Path:
    return run / "guests" / f"{hashlib.sha256(label.encode()).hexdigest()[:16]}.safetensors"


def _read_copy(path: Path) -> tuple[str, Front]:
    """Read a saved copy, verify its checksum, and return its label and its team."""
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
