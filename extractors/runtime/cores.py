"""How many cores this process may use."""

import math
import os
from pathlib import Path

import psutil


def usable_cores() -> int:
    """Physical cores within the affinity mask and the cgroup's quota, at most OMP_NUM_THREADS."""
    logical = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical
    limits = [allowed, psutil.cpu_count(logical=False) or logical, *cgroup_quotas()]
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdigit() and int(asked) > 0:
        limits.append(int(asked))
    return min(limits)


def cgroup_quotas(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> list[int]:
    """The CPU quotas, in whole cores, of this process's cgroup and those above it."""
    quotas = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for folder in (group, *group.parents):
            paths = [root / controllers / folder / file for file in files]
            if all(os.access(path, os.R_OK) for path in paths):
                quota, period = " ".join(path.read_text() for path in paths).split()
                if quota.isdigit():  # "max" or -1 where there is none
                    quotas.append(math.ceil(int(quota) / int(period)))
    return quotas
