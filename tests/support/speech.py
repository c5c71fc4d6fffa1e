"""Videos in which something is said."""

import numpy as np

from benchmarks.speech import RATE, spoken, with_sound


def soundtrack(lines, seconds):
    """Samples with each text of `{start: text}` at its time, and the times at which they end."""
    samples, ends = np.zeros(int(seconds * RATE), np.float32), []
    for start, text in lines.items():
        words = spoken(text)
        samples[int(start * RATE) :][: len(words)] = words
        ends.append(start + len(words) / RATE)
    return samples, ends


def speak(path, lines, seconds, *options):
    return with_sound(path, soundtrack(lines, seconds)[0], *options)
