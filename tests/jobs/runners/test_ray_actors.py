"""A real Ray, on loopback."""

import os
import signal

import psutil
import pytest

import vidgraph
from support.commands import (
    NO_NETWORKS,
    assert_same,
    gone,
    run,
    start,
    stored,
    wait_for,
    write_corpus,
)
from support.shapes import shapes_detector
from vidgraph.jobs.runners.ray_actors import Placement, placements
from vidgraph.jobs.runners.ray_session import private_home


def test_one_worker_a_gpu_and_none_on_dead_or_empty_nodes():
    def node(name, alive=True, **resources):
        return {"NodeID": name, "Alive": alive, "Resources": resources}

    nodes = [node("head"), node("g", CPU=12, GPU=2), node("c", CPU=20), node("x", False, CPU=4)]
    gpus = [Placement("g", 0, 6, 1), Placement("g", 1, 6, 1)]
    assert placements(nodes, None, None) == [
        *gpus,
        Placement("c", 0, 10, 0),
        Placement("c", 1, 10, 0),
    ]
    assert placements(nodes, "cuda", None) == gpus
    assert len(placements(nodes, "cpu", 4)) == 3 + 5


def test_local_ray_gives_the_same_store_and_stays_on_loopback(tmp_path):
    corpus = write_corpus(tmp_path / "videos", 4)
    (corpus / "bad.mp4").touch()
    settings = shapes_detector() | {"frames.count": 4, "appearance.model": "resnet18.a1_in1k"}
    options = ["--only=appearance,graph", *(f"--set={k}={v}" for k, v in settings.items())]
    # As a user would run it: without the settings that keep the tests' own Ray at home.
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    job = start("extract", corpus, "-o", tmp_path / "ray.zarr", "--ray=local", *options, env=env)
    children, addresses = set(), set()

    def watch():
        try:
            children.update(found := job.children(recursive=True))
            for link in (link for process in [job, *found] for link in process.net_connections()):
                addresses.update(end.ip for end in (link.laddr, link.raddr) if end)
        except psutil.Error:
            pass
        return job.poll() is not None

    wait_for(watch, 300, every=0.5)
    assert job.returncode == 1, job.stdout.read()
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    gone(children)
    vidgraph.extract(corpus, tmp_path / "one.zarr", settings=settings, only="appearance,graph")
    assert_same(tmp_path / "ray.zarr", tmp_path / "one.zarr")


@pytest.fixture
def cluster():
    from ray.cluster_utils import Cluster

    head = {"num_cpus": 0, "include_dashboard": False, "object_store_memory": 80 << 20}
    with private_home():
        cluster = Cluster(initialize_head=True, head_node_args=head)
        yield cluster
        cluster.shutdown()


def test_a_cluster_survives_a_dead_node_and_actor_and_takes_up_a_new_node(tmp_path, cluster):
    corpus, store = write_corpus(tmp_path / "videos", 1500), tmp_path / "ray.zarr"

    def add_node():
        node = cluster.add_node(num_cpus=1, object_store_memory=80 << 20)
        return node, psutil.Process(node.all_processes["raylet"][0].process.pid)

    def decoders(raylet):
        try:
            family = raylet.children(recursive=True)
            return [p for p in family if "decoder_process" in " ".join(p.cmdline())]
        except psutil.Error:
            return []

    first, raylet = add_node()
    options = (*NO_NETWORKS, "--commit-every=0.5", f"--ray={cluster.address}")
    job = start("extract", corpus, "-o", store, *options)
    wait_for(lambda: stored(store))
    orphans = decoders(raylet)
    cluster.remove_node(first, allow_graceful=False)
    gone(orphans)
    at_death = stored(store)
    assert at_death < 1500

    _, raylet = add_node()
    wait_for(lambda: stored(store) > at_death)
    wait_for(lambda: decoders(raylet))[0].parent().send_signal(signal.SIGKILL)
    output = job.communicate(timeout=200)[0]
    assert job.returncode == 0, output
    assert output.count("Lost a worker") >= 2
    run("extract", corpus, "-o", tmp_path / "clean.zarr", *NO_NETWORKS)
    assert_same(store, tmp_path / "clean.zarr")


def test_sigterm_under_ray_commits_and_leaves_no_process(tmp_path):
    corpus, store = write_corpus(tmp_path / "videos", 3000), tmp_path / "store.zarr"
    (corpus / "v0020.mp4").unlink()
    (corpus / "v0020.mp4").touch()
    job = start("extract", corpus, "-o", store, *NO_NETWORKS, "--ray=local", "--commit-every=1000")
    assert any("v0020 failed" in line for line in job.stdout)
    children = job.children(recursive=True)
    job.terminate()
    job.communicate(timeout=60)
    gone(children)
    assert 10 <= stored(store) < 2999
