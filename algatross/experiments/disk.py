"""Warns early if a run's checkpoints will take much of the disk."""

import math
import shutil
from pathlib import Path

from algatross.config.schema import Config
from algatross.core.snapshot import Snapshot

_GB = 10**9
_NEAR = 0.5
"""A run is near what is free if it will take this share of it."""


class DiskForecast:
    """Works out after each epoch what all the checkpoints will take, until it has warned once."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._config, self._folder, self._has_warned = config, folder, False

    def update(self, snapshot: Snapshot) -> str | None:
        """Return a warning, if such checkpoints would take over a gigabyte or fill the disk."""
        if self._has_warned or not (count := self._count_kept(snapshot)):
            return None
        records = [*snapshot.islands.values(), *snapshot.mainlands.values()]
        size = sum(array.nbytes for record in records for array in record.arrays.values())
        total = count * size + sum(array.nbytes for array in snapshot.replay.values())
        free = shutil.disk_usage(self._folder).free
        if total < min(_GB, _NEAR * free):
            return None
        self._has_warned = True
        return (
            f"The run will take {total / _GB:.3g} GB or more on disk, for {count:,} checkpoints of "
            f"{size / 1e6:.3g} MB, and {free / _GB:,.1f} GB are free. To keep fewer, set "
            "`retention: {last: 3}` or raise ckpt_interval_epochs. A resume can change both."
        )

    def _count_kept(self, snapshot: Snapshot) -> int:
        """Return how many checkpoints the finished run will have, or 0 if that is not yet known."""
        config, ends = self._config, []
        ends += [] if config.epochs is None else [config.epochs]
        if config.max_env_steps:
            steps = config.epoch_steps or (snapshot.epoch and snapshot.env_steps / snapshot.epoch)
            if not steps:
                return 0
            ends.append(math.ceil(config.max_env_steps / steps))
        interval, kept = config.ckpt_interval_epochs, config.retention
        saved = -(-min(ends) // interval) + 1
        if kept.last is None and kept.every_epochs is None:
            return saved
        spaced = min(ends) // math.lcm(interval, kept.every_epochs) + 1 if kept.every_epochs else 0
        return min(saved, (kept.last or 2) + spaced)
