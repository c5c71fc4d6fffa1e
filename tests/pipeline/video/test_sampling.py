from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from vidgraph.manifests.entry import Entry
from vidgraph.pipeline.stage import Timeline, Video
from vidgraph.pipeline.stages.frames import FramesSettings, FramesStage
from vidgraph.pipeline.video.sampling import by_count, by_rate, covgt

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@seeded
@given(st.integers(1, 10**6), st.integers(1, 200))
def test_count_takes_the_middle_of_equal_parts(frames, count):
    exact = [int((i + Fraction(1, 2)) * frames / count) for i in range(count)]
    assert list(by_count(frames, count)) == exact


@seeded
@given(st.integers(2, 900), st.sampled_from([10, 24000 / 1001, 25, 29.97, 60]), st.floats(0.1, 10))
def test_rate_takes_the_nearest_frame_to_each_tick(frames, rate, fps):
    times = 7 + np.arange(frames) / rate
    chosen = by_rate(times, fps)
    ticks = np.minimum(7 + np.arange(len(chosen)) / fps, times[-1])
    assert np.abs(times[chosen] - ticks).max() <= 0.5 / rate + 2e-3
    assert -0.02 <= len(chosen) - frames / rate * fps < 1


@pytest.mark.parametrize("rate", [24, 25, 30, 30000 / 1001, 60])
def test_the_videos_own_rate_takes_every_frame_despite_rounded_times(rate):
    times = np.round(np.arange(500) / rate, 3)
    assert list(by_rate(times, rate)) == list(range(500))


def test_rate_holds_a_frame_through_a_pause():
    assert list(by_rate(np.array([0, 0.04, 0.08, 3.5, 3.54]), 1)) == [0, 2, 2, 2]


def test_covgt_takes_eight_clips_at_six_frames_a_second():
    clips = covgt(np.arange(33 * 30) / 30).reshape(8, 4)  # 198 frames at 6 a second
    assert clips[0].tolist() == [0, 10, 30, 50]
    assert clips[7].tolist() == [5 * frame for frame in (166, 170, 174, 178)]
    assert list(covgt(np.zeros(1))) == [0] * 32


def test_exactly_one_rule_is_set():
    assert FramesSettings() == FramesSettings(count=32)
    assert FramesSettings(fps=2).count is None
    for wrong in ({"count": 4, "step": 2}, {"count": 0}, {"fps": 0}, {"pattern": "vgt"}):
        with pytest.raises(ValidationError):
            FramesSettings(**wrong)


def test_the_stage_reports_source_numbers_and_times_for_a_segment():
    stage, numbers = FramesStage(sampling=FramesSettings(step=4)), np.arange(50, 60)
    video = Video(Entry("clip", "clip.mp4"))
    video.timeline = Timeline((320, 180), numbers, numbers / 25, "pyav")
    arrays = {name: array.tolist() for name, array in stage.finish(video, {}).items()}
    assert arrays == {"index": [50, 54, 58], "time": [2, 2.16, 2.32], "size": [320, 180]}
