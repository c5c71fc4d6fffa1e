import pickle

import numpy as np
import pytest

from support.footage import BIKES_STARTS, filmed, footage, scan, scenes


def letterboxed(frames):
    frames = frames.copy()
    frames[:, :9] = frames[:, -9:] = 0
    return frames


def noisy(frames):
    return frames + np.random.default_rng(0).normal(0, 3, frames.shape)


@pytest.mark.parametrize(
    "change",
    [np.asarray, letterboxed, noisy, lambda f: f * 0.25, lambda f: f[..., [1, 1, 1]]],
    ids=["as it is", "letterboxed", "noisy", "dark", "grey"],
)
def test_the_cuts_of_a_real_film(change):
    assert scan(change(footage("bikes.mp4"))).starts.tolist() == BIKES_STARTS


@pytest.mark.parametrize("step", [2, 3, 5])
def test_repeated_frames_and_low_rates(step):
    frames = np.concatenate(scenes())[::step]
    starts = [-(-start // step) for start in (0, 50, 100)]
    assert scan(frames, fps=25 / step).starts.tolist() == starts
    assert scan(frames.repeat(step, axis=0)).starts.tolist() == [step * s for s in starts]


@pytest.mark.parametrize("seed", range(5))
def test_cuts_are_found_wherever_they_fall(seed):
    lengths = np.random.default_rng(seed).integers(12, 51, 6)
    shots = [shot[:length] for shot, length in zip(scenes() * 2, lengths, strict=True)]
    assert scan(*shots).starts.tolist() == [0, *np.cumsum(lengths)[:-1]]


@pytest.mark.parametrize("length", [2, 3])
def test_cuts_a_few_frames_apart(length):
    first, second, third = scenes()
    found = scan(second, first[:length], footage("bikes.mp4")[40 : 40 + length], third)
    assert found.starts.tolist() == [0, 50, 50 + length, 50 + 2 * length]


def test_a_montage_of_stills():
    stills = footage("bikes.mp4")[[10, 50, 160, 200, 100]]
    assert scan(stills.repeat(6, axis=0)).starts.tolist() == [0, 6, 12, 18, 24]


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("gain", [70, 180, 255, -255])
def test_a_flash_or_dropout_is_no_cut_and_no_clear_frame(gain, length):
    frames = scenes()[1].astype(float)
    frames[20 : 20 + length] += gain
    found = scan(frames)
    assert found.starts.tolist() == [0]
    assert not found.clear[20 : 20 + length].any()
    assert found.clear.sum() >= 45


def test_a_flash_between_two_shots_is_one_cut():
    first, second, _ = scenes()
    assert scan(first, np.full_like(first[:2], 255), second).starts.tolist() == [0, 52]


def test_a_whip_pan_and_shake_are_no_cuts():
    whip = [(x, 0.3, 0.4) for x in np.linspace(-1.2, 1.8, 31).clip(0, 0.6)]
    shake = [(x, y, 0.7) for x, y in np.random.default_rng(0).uniform(0.08, 0.22, (40, 2))]
    assert scan(filmed(whip)).starts.tolist() == scan(filmed(shake)).starts.tolist() == [0]


def test_plain_colours_are_shots():
    colours = np.array([[200, 0, 0], [0, 200, 0], [0, 0, 0], [0, 0, 200]]).repeat(20, axis=0)
    found = scan(np.broadcast_to(colours[:, None, None], (80, 48, 64, 3)))
    assert found.starts.tolist() == [0, 20, 40, 60]
    assert found.clear[::20].tolist() == [True, True, False, True]


def test_a_thing_that_vanishes_from_a_plain_ground_is_no_cut():
    frames = np.full((60, 48, 64, 3), 120)
    for t in [*range(20), *range(26, 60)]:
        frames[t, 18:28, t // 2 : t // 2 + 10] = 250
    assert scan(frames).starts.tolist() == [0]


@pytest.mark.parametrize("count", [1, 2, 3, 48, 49])
@pytest.mark.parametrize("strength", [0, 1])
def test_short_and_black_videos_are_one_shot(count, strength):
    found = scan(scenes()[0][:count] * strength)
    assert found.starts.tolist() == [0]
    assert found.camera.shape == (count, 3)
    assert np.isfinite(found.camera).all()


def test_a_scan_is_small():
    assert len(pickle.dumps(scan(footage("bikes.mp4")))) < 400 * 250
