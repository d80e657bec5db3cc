"""Finds the cores and memory that this process may use, within any container or batch job."""

import math
import os
from contextlib import suppress
from pathlib import Path


def allowed_cores() -> set[int]:
    """Return the ids of the cores on which this process may run."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cpu_quota() -> float:
    """Return the container's limit on CPU time, in cores. It is infinite if there is none."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return int(quota) / int(period)
    except (OSError, ValueError):
        return float("inf")


def usable_cores() -> int:
    """Return how many cores this process can keep busy."""
    return math.ceil(min(len(allowed_cores()), cpu_quota()))


def memory_limit() -> int:
    """Return the bytes of memory of this machine, or the limit of its cgroups if that is lower."""
    import psutil

    limits, root = [psutil.virtual_memory().total], Path("/sys/fs/cgroup")
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[2].lstrip("/"))
            for group in (own, *own.parents):
                v1 = root / "memory" / group / "memory.limit_in_bytes"
                for file in (root / group / "memory.max", v1):
                    with suppress(OSError, ValueError):
                        limits.append(int(file.read_text()))
    return min(limits)
