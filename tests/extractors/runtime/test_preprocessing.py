import pytest

from support.networks import real_frames
from vidgraph.extractors.runtime.preprocessing import resize, resize_in_float


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(99, 231), (400, 941)])
def test_the_fast_and_the_gpus_resizing_stay_close_to_pil(mode, size):
    frames = real_frames()
    expected = resize(frames, size, mode, exact=True).float()
    on_gpu = resize_in_float(frames.permute(0, 3, 1, 2), size, mode)
    for found in (resize(frames, size, mode), on_gpu):
        assert (found - expected).abs().max() <= 2
        assert (found - expected).abs().mean() < 0.03
