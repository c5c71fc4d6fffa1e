import numpy as np
import pytest

from support.footage import faded, filmed, footage, scan, scenes


@pytest.mark.parametrize("length", [1, 4, 12, 30])
def test_a_dissolve_is_found_once(length):
    old, new, _ = scenes()
    step = 1 / (length + 1)
    mix = faded(old[-length:], 1 - step, step) + faded(new[:length], step, 1 - step)
    found = scan(old[:-length], mix, new[length:])
    assert len(found.starts) == 2
    assert abs(found.starts[1] - (50 - length / 2)) <= 1 + length / 5
    assert not found.clear[50 - length + length // 8 : 50 - length // 8].any()
    assert found.clear[:10].all() and found.clear[-10:].all()


@pytest.mark.parametrize("colour", [0, 255])
@pytest.mark.parametrize("hold", [0, 30])
@pytest.mark.parametrize("length", [4, 25])
def test_a_fade_is_found_once(colour, hold, length):
    old, new, _ = scenes()
    down, up = faded(old[-length:], 0.9, 0, colour), faded(new[:length], 0, 0.9, colour)
    found = scan(old[:-length], down, down[-1:].repeat(hold, axis=0), up, new[length:])
    assert len(found.starts) == 2
    assert 48 <= found.starts[1] <= 52 + hold
    assert not found.clear[50 - length + 1 : 50 + hold + length - 1].any()


def test_a_fade_out_and_a_cut_in_count_once():
    old, new, _ = scenes()
    found = scan(old[:30], faded(old[30:], 1, 0), np.zeros_like(old[:20]), new)
    assert found.starts.tolist() == [0, 70]


def test_fades_that_open_and_close_a_video_start_no_shot():
    shot = scenes()[0]
    found = scan(faded(shot[:15], 0, 1), shot[15:35], faded(shot[35:], 1, 0))
    assert found.starts.tolist() == [0]
    assert found.clear[16:34].all()
    assert not found.clear[:12].any() and not found.clear[-12:].any()


def test_a_change_of_light_is_no_transition():
    shot = scenes()[1]
    found = scan(shot[:15], faded(shot[15:30], 1, 0.4), 0.4 * shot[30:40], shot[40:])
    assert found.starts.tolist() == [0]


def moving_pair(length):
    """A pan across the street, and the rabbit."""
    street = filmed(np.linspace([0, 0.2, 0.6], [0.4, 0.1, 0.6], length))
    return street, footage("bigbuckbunny.mp4")[np.linspace(0, 131, length).astype(int)]


def joined(old, new, share):
    """`share` is (n, ...): how much of the new shot shows in the frames that overlap."""
    length = len(share)
    return old[:-length], old[-length:] * (1 - share) + new[:length] * share, new[length:]


@pytest.mark.parametrize(("fps", "length"), [(25, 40), (25, 70), (60, 120), (120, 240)])
def test_a_long_dissolve_between_moving_shots(fps, length):
    share = np.linspace(0, 1, length)[:, None, None, None]
    found = scan(*joined(*moving_pair(length + fps), share), fps=fps)
    assert len(found.starts) == 2
    assert found.starts[1] == pytest.approx(fps + length / 2, abs=length / 5)


@pytest.mark.parametrize("length", [8, 30])
@pytest.mark.parametrize("shape", ["across", "down", "iris"])
def test_a_wipe_is_found_once(shape, length):
    y, x = np.mgrid[0:1:48j, 0:1:64j]
    order = {"across": x, "down": y, "iris": np.hypot(x - 0.5, y - 0.5) * 2**0.5}[shape]
    share = order[..., None] < np.linspace(0, 1, length + 2)[1:-1, None, None, None]
    found = scan(*joined(*moving_pair(length + 30), share))
    assert len(found.starts) == 2
    assert 30 < found.starts[1] < 30 + length
    assert not found.clear[30 + length // 2]


def test_a_dissolve_just_before_a_slow_fade_counts_too():
    first, second, third = scenes()
    old, mix, new = joined(first, second, np.linspace(0, 1, 10)[:, None, None, None])
    found = scan(old, mix, new[:3], faded(new[3:], 1, 0), faded(third, 0, 1))
    assert found.starts.tolist() == pytest.approx([0, 45, 90], abs=5)


def test_a_cut_just_before_a_dissolve_counts_too():
    first, second, third = scenes()
    share = np.linspace(0, 1, 20)[:, None, None, None]
    found = scan(second, *joined(first[:24], third, share))
    assert found.starts.tolist() == [0, 50, pytest.approx(64, abs=5)]
