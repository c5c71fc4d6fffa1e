"""HDR to SDR, by the ITU's recommendations: BT.2100 signals, the BT.2390 curve, BT.2408 white."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

PQ, HLG = 16, 18  # transfer characteristics, as H.273 numbers them
PEAK = 1000.0  # cd/m2. One value for all videos, so that equal light gives equal pixels.
WHITE = 203.0  # cd/m2 of diffuse white in HDR, and the brightest that SDR shows

_LEVELS = 65536
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
_ROWS = 32  # at a time, to stay in the processor's cache

Floats = NDArray[np.floating]


def to_sdr(signal: NDArray[np.uint16], transfer: int, wide: bool) -> NDArray[np.uint8]:
    """(H, W, 3) PQ or HLG R'G'B', in BT.2020 primaries if `wide`, as 8-bit BT.709."""
    pixels = np.empty(signal.shape, np.uint8)
    for top in range(0, len(signal), _ROWS):
        rows = signal[top : top + _ROWS]
        light = _light_table(transfer).take(rows.reshape(-1, 3).T)  # (3, N), 1 at PEAK
        if transfer == HLG:  # from the light of the scene to that of a display
            light *= (_LUMINANCE @ light) ** np.float32(0.2)
        if wide:
            light = np.maximum(_TO_BT709 @ light, 0)
        # One gain for the three channels keeps the hue of highlights.
        brightest = np.maximum(light.max(axis=0), np.float32(1e-9))
        light *= _gain_table().take(_level(brightest)) / np.maximum(brightest, 1)
        coded = _gamma_table().take(_level(light))
        pixels[top : top + _ROWS] = coded.T.reshape(rows.shape)
    return pixels


def _level(light: Floats) -> NDArray[np.uint16]:
    return (np.minimum(light, 1) * (_LEVELS - 1) + 0.5).astype(np.uint16)


def _pq_light(signal: Floats) -> Floats:
    root = signal ** (1 / _M2)
    return 10_000 * (np.maximum(root - _C1, 0) / (_C2 - _C3 * root)) ** (1 / _M1)


def _pq_signal(light: Floats) -> Floats:
    power = (light / 10_000) ** _M1
    return ((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2


@cache
def _light_table(transfer: int) -> NDArray[np.float32]:
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == PQ:
        return (_pq_light(signal) / PEAK).astype(np.float32)
    high = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, high).astype(np.float32)


@cache
def _gain_table() -> NDArray[np.float32]:
    """What takes light, 1 at PEAK, to SDR light, 1 at WHITE: linear, then a Hermite shoulder."""
    light = np.linspace(1e-9, 1, _LEVELS)
    peak, white = _pq_signal(np.array([PEAK, WHITE]))
    signal, top = _pq_signal(light * PEAK) / peak, white / peak
    knee = 1.5 * top - 0.5
    t = (signal - knee) / (1 - knee)
    shoulder = knee + (t**3 - 2 * t**2 + t) * (1 - knee) + (3 * t**2 - 2 * t**3) * (top - knee)
    mapped = _pq_light(np.where(signal < knee, signal, shoulder) * peak)
    return (mapped / WHITE / light).astype(np.float32)


@cache
def _gamma_table() -> NDArray[np.uint8]:
    """The inverse of a BT.1886 display."""
    return np.round(255 * np.linspace(0, 1, _LEVELS) ** (1 / 2.4)).astype(np.uint8)
