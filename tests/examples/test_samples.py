from dataclasses import replace

import numpy as np
import pytest

from examples.annotations import AnnotationError, Row
from examples.options import Options
from examples.samples import Samples
from support.stores import make_store

LAYOUT = {"arrays": ["appearance/features"]}


@pytest.fixture
def store(tmp_path):
    videos = make_store(tmp_path / "store", videos=6)
    return Options(str(tmp_path / "store"), [], [], tmp_path, batch_size=4), videos


def sources(samples, videos):
    """Whose features each row gets."""
    return [
        next(name for name in videos if np.array_equal(videos[name]["appearance/features"], row))
        for batch in samples.batches()
        for row in batch.video["appearance/features"]
    ]


def test_rows_get_their_own_video(store):
    options, videos = store
    names = [*videos][::-1] * 2
    assert sources(Samples(options, [Row(name, "") for name in names], LAYOUT), videos) == names


@pytest.mark.parametrize("seed", range(3))
def test_shuffling_gives_each_video_the_features_of_one_other(store, seed):
    options, videos = store
    rows = [Row(name, "") for name in [*videos] * 2]
    got = sources(Samples(replace(options, seed=seed), rows, LAYOUT, shuffle_videos=True), videos)
    assert got[:6] == got[6:] and set(got) == set(videos)
    assert all(name != row.video for name, row in zip(got, rows, strict=True))


def test_a_missing_video_is_left_out_only_on_request(store):
    options, videos = store
    rows = [Row(name, "") for name in ["gone", *videos]]
    with pytest.raises(AnnotationError, match="lacks 1 of the 7 annotated videos, such as gone"):
        Samples(options, rows, LAYOUT)
    with pytest.warns(match="lacks 1"):
        assert Samples(replace(options, skip_missing=True), rows, LAYOUT).rows == rows[1:]
