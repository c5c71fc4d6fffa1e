"""Word errors and time on ten minutes of generated speech with pauses, beside stock Whisper.

The sentences are MSR-VTT captions, spoken by flite's voices. Stock is transformers' long-form
transcription in float32. faster-whisper runs the same weights in int8, if it is installed.
"""

import csv
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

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
    """The text, the seconds that it took once the model was loaded, and the peak memory in GB."""
    from vidgraph.pipeline.stages.speech import SpeechStage

    setup, loaded = SpeechStage.setup, []
    SpeechStage.setup = lambda stage: (setup(stage), loaded.append(time.perf_counter()))
    vidgraph.extract(video, store := video.with_suffix(".zarr"), {"speech": {"model": MODEL}})
    took, peak = time.perf_counter() - loaded[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return " ".join(vidgraph.open(store)[video.stem]["speech/text"]), took, peak / 2**20


def stock(samples: np.ndarray, folder: Path) -> tuple[str, float]:
    from transformers import pipeline

    # The pipeline's own default is a beam of five, which is slower; Whisper's is greedy.
    transcribe = pipeline("automatic-speech-recognition", MODEL)
    options = {"return_timestamps": True, "generate_kwargs": {"num_beams": 1}}
    return _timed(lambda: transcribe(samples, **options)["text"])


def faster_whisper(samples: np.ndarray, folder: Path) -> tuple[str, float]:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    from vidgraph.extractors.runtime.cores import usable_cores

    files = ["tokenizer.json", "preprocessor_config.json"]
    converted = TransformersConverter(MODEL, copy_files=files).convert(str(folder / "converted"))
    model = WhisperModel(converted, compute_type="int8", cpu_threads=usable_cores())
    batched: Any = BatchedInferencePipeline(model)
    options = {"beam_size": 1, "without_timestamps": False}
    return _timed(lambda: " ".join(s.text for s in batched.transcribe(samples, **options)[0]))


def _timed(transcribe: Callable[[], str]) -> tuple[str, float]:
    start = time.perf_counter()
    return transcribe(), time.perf_counter() - start


def run(data: Path) -> Iterator[Row]:
    samples, words = talk(data)

    def result(text: str, took: float) -> str:
        return f"{word_errors(words, words_of(text))} errors in {len(words)} words, {took:.0f} s"

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        text, took, peak = in_fresh_process(
            ours, with_sound(folder / "a.mkv", samples, "-c:a", "flac")
        )
        for peer in [stock, *[faster_whisper] * bool(find_spec("faster_whisper"))]:
            theirs = in_fresh_process(peer, samples, folder)
            said = f"{result(*theirs)}, {peer.__name__.replace('_', '-')}"
            yield Row("Ten minutes", result(text, took), said, f"{theirs[1] / took:.1f}x the speed")
        longer = with_sound(folder / "b.mkv", np.tile(samples, 3), "-c:a", "flac")
        more = in_fresh_process(ours, longer)[2]
        yield Row("Memory for thirty minutes", f"{more:.2f} GB", f"{peak:.2f} GB for ten", "")


if __name__ == "__main__":
    main(run)
