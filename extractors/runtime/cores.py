"""How many cores this process may use."""

import math
import os
from pathlib import Path

import psutil


def granted_cores() -> int:
    """Physical cores within the affinity mask, the cgroup's quota and a Slurm task's share."""
    logical = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical
    physical = psutil.cpu_count(logical=False) or logical
    named = _limits("SLURM_CPUS_PER_TASK", "PYTHON_CPU_COUNT")  # Python heeds its own from 3.13 on
    return min(allowed, physical, *cgroup_quotas(), *named)


def usable_cores() -> int:
    """For the threads of one process: those granted, and at most OMP_NUM_THREADS.

    Many sites set that to 1 for everyone, so it says nothing of how many processes may run.
    """
    return min([granted_cores(), *_limits("OMP_NUM_THREADS")])


def _limits(*variables: str) -> list[int]:
    values = (os.environ.get(name, "").split(",")[0].strip() for name in variables)
    return [int(value) for value in values if value.isdecimal() and int(value) > 0]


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
