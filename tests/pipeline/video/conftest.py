import pytest

from vidgraph.pipeline.video import sources as reading


@pytest.fixture(autouse=True)
def several_cores(monkeypatch):
    """`make test` allows one thread, with which no video would be shared among decoders."""
    monkeypatch.setattr(reading, "usable_cores", lambda: 3)
