"""What this machine has, or what its container or batch job may use."""

import math
import os
from contextlib import suppress
from pathlib import Path


def allowed_cores() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def cpu_quota() -> float:
    """The cores' worth of time that a container is given."""
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return int(quota) / int(period)
    except (OSError, ValueError):
        return float("inf")


def usable_cores() -> int:
    return math.ceil(min(len(allowed_cores()), cpu_quota()))


def memory_limit() -> int:
    """In bytes."""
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
