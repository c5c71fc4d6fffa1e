import numpy as np
import pytest
import torch

import vidgraph
from benchmarks.speech import RATE, with_sound, word_errors, words_of
from examples.world.clips import write_video
from support.speech import soundtrack
from vidgraph.extractors.embeddings.speech import (
    STEP,
    WINDOW,
    Transcriber,
    speech_spans,
    windows_of,
)
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.device import Device
from vidgraph.pipeline.stages.speech import SpeechStage

LINES = {2: "the weather is very nice today", 41: "please put the pancake on the table"}
RECIPE = {"speech": {"model": "openai/whisper-tiny"}}


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    samples, ends = soundtrack(LINES, 46)
    with_sound(folder / "talk.mp4", samples)
    centre_only = ["-af", "pan=5.1|FC=c0", "-ar", "48000", "-c:a", "ac3"]
    with_sound(folder / "surround.mkv", samples[: 6 * RATE], *centre_only)
    with_sound(folder / "silence.mp4", np.zeros(3 * RATE))
    times = np.arange(8 * RATE) / RATE
    notes = 220 * 2 ** (np.array([0, 4, 7, 12, 9, 5, 2, 7])[(times * 3).astype(int) % 8] / 12)
    tune = sum(np.sin(2 * np.pi * k * notes * times) / k for k in (1, 2, 3))
    with_sound(folder / "music.mp4", 0.2 * tune * np.exp(-3 * (times * 3 % 1)))
    write_video(folder / "mute.mp4", np.zeros((3, 48, 64, 3), np.uint8))
    rows = [f"{file.stem},{file.name},," for file in folder.iterdir()] + ["late,talk.mp4,39,45"]
    (folder / "list.csv").write_text("\n".join(["id,path,start,end", *rows]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SpeechStage, "seconds", 35)  # so that the talk comes in two pieces
        assert not vidgraph.extract(folder / "list.csv", folder / "store.zarr", RECIPE).failures
    return vidgraph.open(folder / "store.zarr"), ends


@pytest.mark.parametrize(("id", "said"), [("talk", [0, 1]), ("surround", [0]), ("late", [1])])
def test_utterances_are_on_the_videos_clock(extracted, id, said):
    video, starts = extracted[0][id], list(LINES)
    assert list(map(words_of, video["speech/text"])) == [LINES[starts[i]].split() for i in said]
    np.testing.assert_allclose(video["speech/start"], np.array(starts)[said], atol=0.3)
    np.testing.assert_allclose(video["speech/end"], np.array(extracted[1])[said], atol=0.3)


@pytest.mark.parametrize("id", ["silence", "music", "mute"])
def test_what_is_not_speech_gives_no_text(extracted, id):
    assert [extracted[0][id][f"speech/{n}"].shape for n in ("text", "start", "end")] == [(0,)] * 3


def test_search_finds_the_words(extracted):
    hits = vidgraph.search(extracted[0], "Pancakes on a table")
    assert {hit.id for hit in hits} == {"talk", "late"}
    assert all(40.5 < hit.start < 41.5 and "pancake" in hit.text for hit in hits)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"model": "facebook/dinov2-small"}, "needs a Whisper"), ({"language": "xx"}, "it has af")],
)
def test_what_cannot_work_is_refused(extracted, settings, message, tmp_path):
    source, recipe = extracted[0]["mute"].source.path, {"speech": RECIPE["speech"] | settings}
    with pytest.raises(ModelError, match=message):
        vidgraph.extract(source, tmp_path / "store.zarr", recipe)


@pytest.mark.parametrize("seed", range(10))
def test_windows_hold_all_the_speech_and_fit_whisper(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(10, rng.choice([50, 3000]), 40)
    chances = np.repeat(np.arange(40) % 2 * 0.8, lengths) + rng.uniform(0, 0.2, lengths.sum())
    windows = windows_of(spans := speech_spans(chances))
    np.testing.assert_array_equal(np.concatenate(windows), spans)
    assert all(window[-1, 1] - window[0, 0] < WINDOW for window in windows)
    times = (np.flatnonzero(chances > 0.5) + 0.5) * STEP / RATE
    assert (spans.ravel().searchsorted(times) % 2 == 1).all()


def test_word_errors_are_the_edit_distance():
    assert word_errors(list("kitten"), list("sitting")) == 3
    assert word_errors(list("abc"), []) == word_errors([], list("abc")) == 3


def test_what_whisper_leaves_to_the_next_window_is_heard(monkeypatch):
    transcribe = Transcriber(
        RECIPE["speech"]["model"], "en", Device.choose("cpu", "float32", False)
    )
    generate, zero = (
        transcribe._model.generate,
        transcribe._model.generation_config.no_timestamps_token_id + 1,
    )
    first = transcribe._processor.tokenizer.encode(" the weather", add_special_tokens=False)

    def stopping_early(**options):
        monkeypatch.undo()
        tokens = generate(**options)
        steps, told = (
            len(options["logits_processor"][0].chances),
            [zero, *first, zero + 120, zero + 120],
        )
        tokens[0, -steps:] = transcribe._processor.tokenizer.eos_token_id
        tokens[0, -steps:][: len(told)] = torch.tensor(told)
        return tokens

    monkeypatch.setattr(transcribe._model, "generate", stopping_early)
    with torch.inference_mode():
        heard = transcribe(torch.from_numpy(soundtrack({0.5: LINES[2], 4: LINES[41]}, 8)[0]))
    assert [words_of(each.text) for each in heard] == [["the", "weather"], LINES[41].split()]
