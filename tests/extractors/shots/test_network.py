import numpy as np
import torch

from benchmarks.transitions.learning import Network
from support.footage import footage, scan
from vidgraph.extractors.shots import network
from vidgraph.extractors.shots.cues import cues


def test_numpy_computes_what_was_trained():
    inputs = cues(scan(footage("bikes.mp4")).measures, 25)
    trained = Network(inputs.shape[1])
    expected = trained(torch.from_numpy(inputs)[None])[0].detach()
    weights = {name: value.numpy() for name, value in trained.state_dict().items()}
    np.testing.assert_allclose(network.forward(inputs, weights), expected, atol=1e-4)


def test_chunks_leave_no_seams(monkeypatch):
    measures = np.tile(scan(footage("bikes.mp4")).measures, 2)
    whole = network.chances_of(measures, 25)
    monkeypatch.setattr(network, "_CHUNK", 128)
    np.testing.assert_allclose(network.chances_of(measures, 25), whole, atol=0.01)
