import random
from collections import Counter

import pytest

from vidgraph.jobs.runners.ledger import Ledger
from vidgraph.manifests.entry import Entry
from vidgraph.pipeline.execution.job import Report
from vidgraph.pipeline.planning.plan import Task


@pytest.mark.parametrize("seed", range(30))
def test_every_video_is_committed_once_and_only_killers_are_given_up(seed):
    rng = random.Random(seed)
    ids = [str(i) for i in range(rng.randint(3, 60))]
    killers = set(rng.sample(ids, 2))
    ledger = Ledger(Task(Entry(i, i), ()) for i in ids)
    workers = {name: ([], []) for name in "abc"}
    committed, given_up = Counter(), []
    while ledger.left:
        name = rng.choice("abc")
        held, done = workers[name]
        held += [task.entry.id for task in ledger.deal(name, 4 - len(held), len(workers))]
        assert len(held) <= 4
        killed = bool(held) and held[0] in killers
        if killed or rng.random() < 0.05:
            given_up += [task.entry.id for task in ledger.lose(name, blame=killed)]
            workers[name] = [], []
            continue
        report = Report(finished=dict.fromkeys(held[:1]))
        done += held[:1]
        del held[:1]
        if rng.random() < 0.3:
            report.committed, done[:] = done[:], []
        ledger.record(name, report)
        committed.update(report.committed)
    assert sorted(given_up) == sorted(killers)
    assert committed == Counter(set(ids) - killers)
