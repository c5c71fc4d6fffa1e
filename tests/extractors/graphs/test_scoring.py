import numpy as np
import pytest

from vidgraph.extractors.graphs.scoring import quality


def test_figures_of_a_worked_example():
    scores = np.array([[0.9, 0.6], [0.2, 0.4], [0.7, 0.0], [0.0, 0.0]])
    truth = np.array([[1, 1], [1, 0], [0, 0], [0, 0]])
    found = quality(scores, truth, threshold=0.5)
    assert found.top_of_pairs == 1 / 2
    assert found.top_of_relations == pytest.approx(1 / 3)
    assert found.mean_ap == pytest.approx(((1 + 2 / 3) / 2 + 1) / 2)
    assert found.recall == pytest.approx(2 / 3)
    assert found.false_alarms == 1 / 2
    assert found.calibration_error == pytest.approx((0.1 + 0.4 + 0.8 + 0.4 + 0.7) / 5)
