"""The Slurm and Kubernetes templates, run by bash with a stand-in for the scheduler."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

import vidgraph
from support.commands import VIDGRAPH, parts, write_corpus

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.fixture
def corpus(tmp_path):
    folder = write_corpus(tmp_path / "shared" / "my videos", 4)
    (folder / "bad.mp4").touch()
    return folder


def bash(*arguments, folder, **variables):
    """With `folder` first on the PATH, and none of the tests' own settings for Ray."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    env |= {"PATH": f"{folder}:{Path(VIDGRAPH).parent}:{env['PATH']}", **variables}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(arguments, cwd=folder, env=env, timeout=600, **options)


def script(path, text):
    path.write_text(f"#!/bin/bash\nset -eu\n{text}")
    path.chmod(0o755)


def test_bad_videos_fail_no_task_of_an_array_unless_the_corpus_has_no_other(tmp_path, corpus):
    def task(source, store, number, count):
        command = "bash", JOBS / "array.sbatch", source, "-o", store, "--only=frames"
        return bash(*command, folder=tmp_path, SLURM_ARRAY_TASK_ID=number, SHARDS=count).returncode

    assert [task(corpus, "store", number, "2") for number in "01"] == [0, 0]
    store = vidgraph.open(tmp_path / "store")
    assert (len(store), list(store.failures)) == (4, ["bad"])
    assert task(corpus / "bad.mp4", "other", "0", "1") == 1


def test_the_rayjob_compacts_on_the_cluster_after_extracting(tmp_path):
    """KubeRay pastes the entrypoint into a bash command, and Ray joins its words for a shell."""
    entrypoint = yaml.safe_load((JOBS / "rayjob.yaml").read_text())["spec"]["entrypoint"]
    script(tmp_path / "vidgraph", 'echo "$*"')
    done = bash("bash", "-c", shlex.join(shlex.split(entrypoint)), folder=tmp_path)
    extract, compact = map(str.split, done.stdout.splitlines())
    assert "--allow-failures" in extract
    assert compact == ["compact", extract[extract.index("-o") + 1]]


# Two hosts on one cable, with no route to anywhere else. The worker sees neither the head's
# working folder nor its temporary one. Every process ends with the namespace's first.
HOSTS = """
mount -t tmpfs tmpfs /run
for host in head worker; do ip netns add $host; ip -n $host link set lo up; done
ip link add eth0 netns head type veth peer eth0 netns worker
ip -n head address add 10.99.0.1/24 dev eth0
ip -n worker address add 10.99.0.2/24 dev eth0
for host in head worker; do ip -n $host link set eth0 up; done
cd head
ip netns exec head bash "$@"
echo "Left running: $(ps -eo stat=,comm= | grep -v ^Z | grep -c 'ray\\|gcs' || true)"
"""
SRUN = """
while [[ $1 == --* ]]; do shift; done
set -m
SLURM_CPUS_ON_NODE=0 "$@" &
cd ../worker
SLURM_CPUS_ON_NODE=1 ip netns exec worker bash -c \\
  'mount -t tmpfs tmpfs ../head && mount -t tmpfs tmpfs "$RAY_TMPDIR" && exec "$@"' - "$@" &
trap 'for step in $(jobs -p); do kill -- -$step; done; sleep 10' TERM
wait
"""


@pytest.mark.namespaces
def test_ray_sbatch_runs_to_the_end_on_two_hosts(tmp_path, corpus):
    for host in "head", "worker":
        (tmp_path / host).mkdir()
    script(tmp_path / "hosts", HOSTS)
    script(tmp_path / "srun", SRUN)
    store = tmp_path / "shared" / "store.zarr"
    vidgraph.extract(corpus / "v0000.mp4", store, only="shots")
    apart = "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"
    job = JOBS / "ray.sbatch", "../shared/my videos", "-o", "../shared/store.zarr"
    slurm = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "10.99.0.1", "RAY_TMPDIR": "/run"}
    done = bash("unshare", *apart, "hosts", *job, folder=tmp_path, **slurm)
    assert done.returncode == 0, done.stdout
    opened = vidgraph.open(store)
    assert (len(opened), list(opened.failures)) == (4, ["bad"])
    assert len(parts(store)) == len(opened.stages), "it was compacted"
    assert "Left running: 0" in done.stdout
