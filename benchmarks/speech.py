"""Generated speech, whose words and times are known. It needs an ffmpeg with flite."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
VOICES = "slt", "rms", "awb"


def spoken(text: str, voice: str = VOICES[0]) -> NDArray[np.float32]:
    """Mono samples, without the silence before and after. `text` is words and spaces."""
    source = ["-f", "lavfi", "-i", f"flite=text='{text}':voice={voice}"]
    command = ["ffmpeg", "-v", "error", *source, "-ar", str(RATE), "-f", "f32le", "-"]
    samples = np.frombuffer(subprocess.check_output(command), np.float32)
    loud = np.flatnonzero(np.abs(samples) > 0.02)
    return samples[loud[0] : loud[-1]]


def with_sound(path: Path, samples: NDArray[np.floating], *options: str) -> Path:
    """A video of one colour. `options` say how ffmpeg encodes the sound."""
    picture = ["-f", "lavfi", "-i", f"color=red:64x48:5:d={len(samples) / RATE}"]
    sound = ["-f", "f32le", "-ar", str(RATE), "-i", "-"]
    command = ["ffmpeg", "-v", "error", *picture, *sound, "-c:v", "libx264", *options, path]
    subprocess.run(command, input=samples.astype(np.float32).tobytes(), check=True)
    return path


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower())


def word_errors(truth: Sequence[str], heard: Sequence[str]) -> int:
    """Substitutions, insertions and deletions."""
    row, words = np.arange(len(heard) + 1), np.array(heard, str)
    steps = row.copy()
    for word in truth:
        row = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (words != word))]
        row = np.minimum.accumulate(row - steps) + steps
    return int(row[-1])
