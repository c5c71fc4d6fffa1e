"""Videos in which something is said."""

import subprocess

import numpy as np

from benchmarks.speech import RATE, spoken


def soundtrack(lines, seconds):
    """Samples with each text of `{start: text}` at its time, and the times at which they end."""
    samples, ends = np.zeros(int(seconds * RATE), np.float32), []
    for start, text in lines.items():
        words = spoken(text)
        samples[int(start * RATE) :][: len(words)] = words
        ends.append(start + len(words) / RATE)
    return samples, ends


def with_sound(path, samples, *options, colour="red"):
    """A video of one colour. `options` say how ffmpeg encodes the sound."""
    picture = ["-f", "lavfi", "-i", f"color={colour}:64x48:5:d={len(samples) / RATE}"]
    sound = ["-f", "f32le", "-ar", str(RATE), "-i", "-"]
    command = ["ffmpeg", "-v", "error", *picture, *sound, "-c:v", "libx264", *options, path]
    subprocess.run(command, input=samples.astype(np.float32).tobytes(), check=True)
    return path


def speak(path, lines, seconds, *options):
    return with_sound(path, soundtrack(lines, seconds)[0], *options)
