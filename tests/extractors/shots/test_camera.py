import numpy as np
import pytest

from support.footage import SIZE, filmed, scan, scenes
from vidgraph.extractors.shots.camera import camera_path


def corner_errors(camera, windows):
    """In pixels, against the path that the windows imply."""
    scale = windows[0, 2] / windows[:, 2:]
    shift = (windows[0, :2] - windows[:, :2]) / windows[:, 2:] * SIZE
    far = (camera[:, :1] - scale) * SIZE + camera[:, 1:] - shift
    return np.abs([camera[:, 1:] - shift, far]).max((0, 2))


def with_passer_by(frames):
    thing = scenes()[0][0, 10:38, 20:38]
    for frame, left in zip(frames, np.linspace(0, 46, len(frames)).astype(int), strict=True):
        frame[15:43, left : left + 18] = thing
    return frames


def test_pans_and_zooms_are_followed_past_a_moving_foreground():
    errors = []
    for ends in np.random.default_rng(0).uniform([0, 0, 0.5], [0.3, 0.3, 0.7], (8, 2, 3)):
        windows = np.linspace(*ends, 30)
        errors.append(corner_errors(scan(with_passer_by(filmed(windows))).camera, windows).max())
    assert np.median(errors) < 2
    # A thing that keeps pace with the pan is now and then taken for the background.
    assert max(errors) < 0.04 * SIZE[0]


def test_shake_is_followed():
    windows = np.random.default_rng(0).uniform([0.1, 0.1, 0.7], [0.2, 0.2, 0.7], (30, 3))
    assert corner_errors(scan(filmed(windows)).camera, windows).max() < 5


def test_a_fixed_camera_does_not_drift():
    frames = np.tile(with_passer_by(filmed([(0, 0, 1)] * 46)), (10, 1, 1, 1))
    found = scan(frames + np.random.default_rng(0).normal(0, 1, frames.shape))
    assert (found.camera == [1, 0, 0]).all()


def test_a_thing_on_a_plain_ground_is_not_the_camera():
    assert (scan(with_passer_by(np.full((40, 48, 64, 3), 90))).camera == [1, 0, 0]).all()


def test_the_path_starts_again_with_each_shot():
    found = scan(filmed(np.linspace([0, 0, 0.6], [0.3, 0, 0.6], 20)), scenes()[0])
    assert found.camera[19, 1] == pytest.approx(-320, abs=5)
    assert found.camera[20].tolist() == [1, 0, 0]


def test_an_endless_zoom_stays_finite():
    moves = np.tile(np.float32([0.05, 0.1, 0]), (20_000, 1))
    path = camera_path(moves, np.array([0]), (64, 48), SIZE)
    assert np.isfinite(path).all()
    assert np.diff(path[-2:, 1]) == pytest.approx(1, abs=0.2)
