"""Sound is true to the clock of the frames. Each file beeps from 2 s to 2.5 s after its first."""

import subprocess

import numpy as np
import pytest

import vidgraph
from support.awkward import FFMPEG
from vidgraph.pipeline.video.sound import in_pieces
from vidgraph.pipeline.video.sources import open_video

RATE = 16_000


def beeping(path, *options, delay=0.0, seconds=6):
    tone = f"aevalsrc=0.5*sin(2*PI*440*t)*between(t\\,{2 - delay}\\,{2.5 - delay}):s=48000"
    inputs = ["-f", "lavfi", "-i", "testsrc=s=64x48:r=25", "-itsoffset", str(delay), "-f", "lavfi"]
    command = [FFMPEG, "-v", "error", *inputs, "-i", tone, "-t", str(seconds), *options, path]
    subprocess.run(command, check=True)
    return path


def loud(samples):
    places = np.flatnonzero(np.abs(samples) > np.abs(samples).max() / 2)
    return places[[0, -1]] / RATE


@pytest.mark.parametrize(
    ("name", "options", "delay"),
    [
        ("aac.mp4", [], 0),
        ("late.mp4", [], 1),
        ("late.mkv", ["-c:a", "flac", "-ac", "2"], 0.7),
        ("surround.mkv", ["-c:a", "ac3", "-ac", "6"], 0),
        ("opus.webm", ["-c:a", "libopus", "-c:v", "libvpx"], 0),
        ("offset.ts", ["-c:a", "mp2", "-output_ts_offset", "1000"], 0),
        ("pcm.avi", ["-c:a", "pcm_u8", "-ar", "8000", "-ac", "4"], 0),
        ("bframes.avi", ["-c:v", "libx264", "-c:a", "pcm_s16le"], 0),
        ("gap.mkv", ["-af", "aselect='not(between(t,0.5,1.5))'", "-c:a", "pcm_s16le"], 0),
    ],
)
@pytest.mark.parametrize(("start", "end"), [(None, None), (1.5, 3)])
def test_a_beep_is_where_it_belongs(tmp_path, name, options, delay, start, end):
    with open_video(beeping(tmp_path / name, *options, delay=delay), start, end) as reader:
        samples = np.concatenate(list(reader.sound(RATE)))
    slack = 0.09 if name == "bframes.avi" else 0.03  # AVI shows such frames two periods late
    np.testing.assert_allclose(loud(samples) + (start or 0), [2, 2.5], atol=slack)
    assert len(samples) / RATE == pytest.approx(1.5 if start else 6, abs=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_pieces_hold_every_sample_and_are_cut_in_pauses(seed):
    rng = np.random.default_rng(seed)
    sound = (rng.random(9000) + 1).astype(np.float32) * (np.arange(9000) % 250 > 40)
    pieces = list(in_pieces(np.split(sound, np.sort(rng.integers(0, 9000, 20))), 100, 10))
    np.testing.assert_array_equal(np.concatenate(pieces), sound)
    assert all(600 < len(piece) <= 1000 and piece[-1] == 0 for piece in pieces[:-1])


class Beeps(vidgraph.AudioStage):
    seconds, times = 1.5, ("time",)

    def compute(self, sound):
        found = (sound.abs() > 0.2).nonzero()[:1, 0] / self.rate
        return {"time": found, "word": ["beep"] * len(found)}


def test_an_audio_stage_gets_pieces_and_its_times_are_the_videos(tmp_path):
    beeping(tmp_path / "a.mp4")
    beeping(tmp_path / "mute.mp4", "-an")
    (tmp_path / "m.csv").write_text("id,path,start\nall,a.mp4,\nlater,a.mp4,1.2\nmute,mute.mp4,\n")
    assert not vidgraph.extract(tmp_path / "m.csv", tmp_path / "s", {"x": {"kind": Beeps}}).failures
    store = vidgraph.open(tmp_path / "s")
    for id in "all", "later":
        assert store[id]["x/time"][0] == pytest.approx(2, abs=0.02)
        assert set(store[id]["x/word"]) == {"beep"}
    assert store["mute"].shape("x/time") == (0,) and store.stages["x"].needs == ()
