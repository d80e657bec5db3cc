"""Finds a machine's idle cores for `env.workers: auto`, and shares them among its processes.

This is for runs with no Ray, where nothing else says which cores are free. The real load is
measured, and lock files keep two processes from taking the same idle core.
"""

import getpass
import os
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock

from algatross.distributed.machine import allowed_cores, cpu_quota


def _ticks() -> tuple[int, int]:
    """Read the busy and the total time of the allowed cores, or zeros if there is no /proc/stat."""
    try:
        lines = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    except OSError:
        return 0, 0
    names = {f"cpu{core}" for core in allowed_cores()}
    rows = [[int(count) for count in line[1:9]] for line in lines if line and line[0] in names]
    return sum(sum(row) - row[3] - row[4] for row in rows), sum(map(sum, rows))


class IdleCores:
    """Counts the cores that nothing has used since this object was made."""

    def __init__(self) -> None:
        self._start = _ticks()

    def count(self) -> int:
        """Return the number of idle cores within the CPU quota. This process counts as busy."""
        cores = len(allowed_cores())
        busy, total = (now - then for now, then in zip(_ticks(), self._start, strict=True))
        if total > 0:
            load = cores * busy / total
        else:
            load = os.getloadavg()[0] if hasattr(os, "getloadavg") else cores
        return max(0, int(min(cores, cpu_quota()) - max(1, load) + 0.25))


def claim(wanted: int, idle: int) -> list[BaseFileLock]:
    """Claim up to `wanted` of the `idle` cores, and return a lock to hold for each.

    Processes that see the same cores idle at the same time cannot both take them.
    """
    held: list[BaseFileLock] = []
    for slot in range(idle):
        if len(held) == wanted:
            break
        try:
            folder = Path(tempfile.gettempdir()) / f"algatross-cores-{getpass.getuser()}"
            folder.mkdir(mode=0o700, exist_ok=True)
            lock = FileLock(folder / f"{min(allowed_cores())}-{slot}.lock", thread_local=False)
            lock.acquire(blocking=False)
        except (OSError, KeyError):  # The core is taken, or no lock file can be made.
            continue
        held.append(lock)
    return held
