"""A real Ray, on loopback."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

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
from vidgraph.jobs.runners.ray_session import private_home, ray_session


def test_local_ray_gives_the_same_store_and_stays_on_loopback(tmp_path):
    corpus = write_corpus(tmp_path / "videos", 4)
    (corpus / "bad.mp4").touch()
    settings = shapes_detector() | {"frames.count": 4, "appearance.model": "resnet18.a1_in1k"}
    options = ["--only=appearance,graph", *(f"--set={k}={v}" for k, v in settings.items())]
    # As a user would run it: without the settings that keep the tests' own Ray at home.
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    env["TMPDIR"] = str(deep := tmp_path / ("too-long-for-a-socket" * 4))
    deep.mkdir()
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


@pytest.mark.slow
def test_a_cluster_survives_a_dead_node_and_actor_and_takes_up_a_new_node(tmp_path, cluster):
    corpus, store = write_corpus(tmp_path / "videos", 600), tmp_path / "ray.zarr"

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
    assert at_death < 600

    _, raylet = add_node()
    wait_for(lambda: stored(store) > at_death)
    wait_for(lambda: decoders(raylet))[0].parent().send_signal(signal.SIGKILL)
    output = job.communicate(timeout=200)[0]
    assert job.returncode == 0, output
    assert output.count("Lost a worker") >= 2
    run("extract", corpus, "-o", tmp_path / "clean.zarr", *NO_NETWORKS)
    assert_same(store, tmp_path / "clean.zarr")


def test_a_busy_cluster_is_queued_for_and_only_what_comes_free_is_taken(tmp_path, cluster):
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_status

    corpus, store = write_corpus(tmp_path / "videos", 6), tmp_path / "ray.zarr"
    cluster.add_node(num_cpus=4, object_store_memory=80 << 20)
    with ray_session(cluster.address), ThreadPoolExecutor(1) as thread:
        others = [ray.util.placement_group([{"CPU": cores}]) for cores in (1, 3)]
        assert all(other.wait(60) for other in others)
        options = {"ray": "auto", "worker_cores": 2, "max_workers": 1, "only": "frames"}
        job = thread.submit(vidgraph.extract, corpus, store, **options)

        def asked():  # as an autoscaler sees it
            demands = get_cluster_status(cluster.address).resource_demands.ray_task_actor_demand
            return [(each.bundle, each.count) for d in demands for each in d.bundles_by_count]

        try:
            assert wait_for(asked, every=0.2) == [({"CPU": 2}, 1)]
        finally:
            ray.util.remove_placement_group(others[0])
        assert job.result().extracted == 6
        wait_for(lambda: ray.available_resources().get("CPU") == 1 and not asked(), every=0.2)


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
