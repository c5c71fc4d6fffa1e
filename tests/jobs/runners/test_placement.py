import random

from vidgraph.jobs.runners.placement import Node, Placement, Sizing

IDLE = [Node("head", 0, 0, 0, 0), Node("g", 12, 2, 12, 2), Node("c", 20, 0, 20, 0)]


def test_one_worker_a_gpu_and_one_for_every_few_other_cores():
    gpus = [Placement("g", 6, 1)] * 2
    assert Sizing(None, None).vacancies(IDLE, []) == [*gpus, *[Placement("c", 10, 0)] * 2]
    assert Sizing("cuda", None).vacancies(IDLE, []) == gpus
    assert len(Sizing("cpu", 4).vacancies(IDLE, [])) == 3 + 5


def test_workers_shrink_to_what_others_leave():
    nodes = [Node("g", 64, 8, 5, 2), Node("taken", 64, 8, 60, 0), Node("c", 32, 0, 3, 0)]
    expected = [Placement("g", 2, 1), Placement("g", 2, 1), Placement("c", 3, 0)]
    assert Sizing(None, None).vacancies(nodes, []) == expected


def test_no_claim_exceeds_what_is_free_and_no_free_gpu_is_left():
    rng = random.Random(0)
    for _ in range(500):
        cpus, gpus = rng.randint(0, 70), rng.choice([0, 0, 1, 8])
        node = Node("n", cpus, gpus, rng.randint(0, cpus), rng.randint(0, gpus))
        claims = Sizing(None, rng.choice([None, 1, 3])).vacancies([node], [])
        assert sum(claim.cores for claim in claims) <= node.free_cpus
        assert sum(claim.gpus for claim in claims) == node.free_gpus
        assert all(claim.cores or claim.gpus for claim in claims)
        assert claims or gpus or not node.free_cpus


def test_a_request_fits_a_node_and_is_exchanged_for_a_full_share():
    sizing = Sizing("cuda", None)
    assert Sizing(None, None).request(IDLE) == Placement(None, 6, 1)
    assert (least := sizing.request(IDLE[:1])) == Placement(None, 1, 1)
    assert not sizing.suits(least, Node("new", 8, 1, 7, 0))
    assert sizing.suits(least, Node("shared", 8, 1, 2, 0))
