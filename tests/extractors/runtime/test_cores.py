import os

import pytest

from vidgraph.extractors.runtime.cores import cgroup_quotas, granted_cores, usable_cores


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "max 100000\n"}, []),
        ("0::/job/step\n", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, [3]),
        # A container sees its own group at the root, whatever its name on the host.
        (
            "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a\n",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [1],
        ),
        ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_quotas_of_both_cgroup_versions(tmp_path, membership, files, expected):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quotas(tmp_path, tmp_path / "membership") == expected


def test_the_least_limit_wins(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert usable_cores() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "64")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3}, raising=False)
    assert usable_cores() == 1


def test_a_limit_on_threads_is_none_on_decoders_but_a_slurm_tasks_share_is(monkeypatch):
    for name in "OMP_NUM_THREADS", "PYTHON_CPU_COUNT", "SLURM_CPUS_PER_TASK":
        monkeypatch.delenv(name, raising=False)
    cores = granted_cores()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert granted_cores() == cores
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert granted_cores() == 1
