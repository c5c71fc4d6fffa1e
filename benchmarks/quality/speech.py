"""Word errors and time on ten minutes of generated speech with pauses, beside stock Whisper.

The sentences are MSR-VTT captions, spoken by flite's voices. Stock is transformers' long-form
transcription in float32. Times are CPU seconds once the model is loaded.
"""

import csv
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import vidgraph

from ..report import Row, main
from ..speech import RATE, VOICES, spoken, with_sound, word_errors, words_of
from ..speed.stock import in_fresh_process

MODEL, SECONDS = "openai/whisper-base", 600


def talk(data: Path) -> tuple[np.ndarray, list[str]]:
    """Mostly short pauses, a few of up to 40 s, and a little noise. Also the words."""
    rng, pieces, words = np.random.default_rng(0), [], []
    with (data / "msrvtt" / "MSRVTT_JSFUSION_test.csv").open() as file:
        for row in csv.DictReader(file):
            if sum(map(len, pieces)) >= SECONDS * RATE:
                break
            if row["sentence"].replace(" ", "").isalpha():
                pause = rng.uniform(5, 40) if rng.random() < 0.06 else rng.uniform(0.3, 2)
                pieces += [spoken(row["sentence"], rng.choice(VOICES)), np.zeros(int(pause * RATE))]
                words += words_of(row["sentence"])
    samples = np.concatenate(pieces)
    return np.float32(samples + rng.normal(0, 0.002, len(samples))), words


def ours(video: Path) -> tuple[str, float, float]:
    """The text, the time that it took, and the peak memory in GB."""
    from vidgraph.pipeline.stages.speech import SpeechStage

    setup, loaded = SpeechStage.setup, []
    SpeechStage.setup = lambda stage: (setup(stage), loaded.append(time.process_time()))
    vidgraph.extract(video, store := video.with_suffix(".zarr"), {"speech": {"model": MODEL}})
    took, peak = time.process_time() - loaded[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return " ".join(vidgraph.open(store)[video.stem]["speech/text"]), took, peak / 2**20


def stock(samples: np.ndarray) -> tuple[str, float]:
    from transformers import pipeline

    # The pipeline's own default is a beam of five, which is slower; Whisper's is greedy.
    transcribe, start = pipeline("automatic-speech-recognition", MODEL), time.process_time()
    said = transcribe(samples, return_timestamps=True, generate_kwargs={"num_beams": 1})
    return said["text"], time.process_time() - start


def run(data: Path) -> Iterator[Row]:
    samples, words = talk(data)

    def result(text: str, took: float) -> str:
        return f"{word_errors(words, words_of(text))} errors in {len(words)} words, {took:.0f} s"

    with tempfile.TemporaryDirectory() as folder:
        short, long = (
            with_sound(Path(folder, f"{times}.mkv"), np.tile(samples, times), "-c:a", "flac")
            for times in (1, 3)
        )
        (text, took, peak), theirs = in_fresh_process(ours, short), in_fresh_process(stock, samples)
        speed = f"{theirs[1] / took:.1f}x the speed"
        yield Row("Ten minutes", result(text, took), f"{result(*theirs)}, stock", speed)
        more = in_fresh_process(ours, long)[2]
        yield Row("Memory for thirty minutes", f"{more:.2f} GB", f"{peak:.2f} GB for ten", "")


if __name__ == "__main__":
    main(run)
