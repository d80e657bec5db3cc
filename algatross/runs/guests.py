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
from algatross.errors import ConfigError, InputError, Key
from algatross.runs.files import replace_file
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import Front, read_front, select
from algatross.runs.snapshot import Record, Table
from algatross.runs.trust import Trust, allow_networks, code_in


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


def fetch_guest(reference: Reference, log_dir: str, trust: Trust) -> Front:
    """The team that `reference` selects."""
    assert reference.run is not None
    run = RunFolder(reference.run, log_dir)
    guest = select(read_front(run.checkpoint(reference.epoch), reference.mainland), reference)
    allow_networks(run, guest, trust)
    return guest


def gather_guests(config: Config, run: RunFolder | None, trust: Trust) -> dict[str, Front]:
    """By their reference's label: the copies in `run`, and the rest from their own runs."""
    guests = {}
    for key, reference in references_in(config):
        try:
            if run and (path := _path(run.path, reference.label)).exists():
                guests[reference.label] = _read(path)[1]
                allow_networks(run, guests[reference.label], trust)
            elif run and reference in dict(references_in(to_config(run.config_tree()))).values():
                raise InputError(f"{path}, the run's copy of this team, is missing. Restore it.")
            elif reference.label not in guests:
                # Workers import only what the config names, so that must be enough.
                guests[reference.label] = fetch_guest(reference, config.log_dir, code_in(config))
        except InputError as error:
            raise ConfigError(str(error), key) from error
    return guests


def write_guests(run: Path, guests: Mapping[str, Front]) -> None:
    for label, guest in guests.items():
        record, path = guest.to_record(), _path(run, label)
        arrays = {name: np.ascontiguousarray(array) for name, array in record.arrays.items()}
        path.parent.mkdir(exist_ok=True)
        described = json.dumps(
            {"reference": json.loads(label), "sha256": _checksum(arrays), **record.state}
        )
        replace_file(path, safetensors.numpy.save(arrays, {"guest": described}))


def saved_guests(run: Path) -> dict[str, Front]:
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
