import numpy as np
import pytest

import vidgraph
from support.awkward import PATCHES, encode, read_barcode
from vidgraph.pipeline.video.hdr import HLG, PQ, to_sdr
from vidgraph.pipeline.video.sources import open_video


def greys(signal, transfer):
    levels = np.round(np.asarray(signal) * 65535).astype(np.uint16)
    return to_sdr(levels[None, :, None].repeat(3, axis=2), transfer, wide=True)[0].astype(int)


def test_pq_and_hlg_agree_on_the_reference_levels_of_bt2408():
    # Black, an 18% grey card at 26 cd/m2, diffuse white at 203 cd/m2, and the nominal peak.
    pq, hlg = greys([0, 0.38, 0.58, 0.752], PQ), greys([0, 0.38, 0.75, 1], HLG)
    assert np.abs(pq - hlg).max() <= 2
    black, card, white, peak = pq[:, 0]
    assert (black, peak) == (0, 255)
    assert card == pytest.approx(255 * (26 / 203) ** (1 / 2.4), abs=2)
    assert 220 < white < 245


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_grey_stays_grey_and_brighter_stays_brighter(transfer):
    ramp = greys(np.linspace(0, 1, 1024), transfer)
    assert np.ptp(ramp, axis=1).max() <= 1
    assert np.diff(ramp, axis=0).min() >= 0


def test_colours_encoded_by_the_hlg_equations_come_back():
    colours = np.random.default_rng(0).integers(30, 170, (1, 200, 3))  # below the shoulder
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    display = (colours / 255) ** 2.4 @ np.transpose(to_bt2020) * 203 / 1000
    scene = display * (display @ [0.2627, 0.6780, 0.0593])[..., None] ** (-0.2 / 1.2)
    high = 0.17883277 * np.log(np.maximum(12 * scene, 1) - 0.28466892) + 0.55991073
    signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)
    shown = to_sdr(np.round(signal * 65535).astype(np.uint16), HLG, wide=True)
    assert np.abs(shown - colours).max() <= 1


# zimg applies HLG's system gamma to each channel, not to luminance, so only its greys are exact.
@pytest.mark.parametrize(
    ("transfer", "patches"), [("smpte2084", [0, 1, 2, 3]), ("arib-std-b67", [3])]
)
def test_sdr_carried_in_hdr_comes_back(tmp_path, transfer, patches):
    convert = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl=203"
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    path = tmp_path / "hdr.mkv"
    encode(path, f"-vf format=gbrp,{convert},format=yuv420p10le -c:v ffv1 {tags}", 3)
    pixels = vidgraph.read_frames(path, count=1).pixels[0]
    assert np.abs(pixels[105, 16::64] - PATCHES)[patches].max() <= 8
    with open_video(path) as reader:
        small = [picture.thumbnail(60, 36) for picture in reader.walk()]
    assert [read_barcode(thumbnail) for thumbnail in small] == [0, 1, 2]
    assert np.abs(small[1][21, 6].astype(int) - pixels[105, 32]).max() <= 4
