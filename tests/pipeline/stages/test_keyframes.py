"""The shots and keyframes stages, from real files to the store."""

import numpy as np
import pytest
from PIL import Image

import vidgraph
from examples.world.clips import write_video
from support.footage import BIKES_STARTS, sample, scenes
from vidgraph.pipeline.errors import RecipeError
from vidgraph.pipeline.planning.recipe import load_recipe


def test_shots_and_keyframes_of_a_film_its_segment_and_the_smallest_videos(tmp_path):
    frames = scenes((128, 96))[0]
    write_video(tmp_path / "three.mp4", frames[:3])
    write_video(tmp_path / "black.mp4", frames * 0)
    Image.fromarray(frames[0]).save(tmp_path / "still.png")
    bikes = sample("bikes.mp4")
    (tmp_path / "corpus.csv").write_text(
        f"id,path,start,end\nfilm,{bikes},,\nsegment,{bikes},4,8\n"
        "three,three.mp4,,\nblack,black.mp4,,\nstill,still.png,,\n"
    )
    stages = ["appearance", "keyframes", "keyframes_share"]
    settings = {f"{stage}.model": "resnet18.a1_in1k" for stage in stages}
    settings |= {"frames.count": 16, "keyframes_share.share": 0.5}
    vidgraph.extract(
        tmp_path / "corpus.csv", tmp_path / "store", settings=settings, only=["shots", *stages]
    )
    store = vidgraph.open(tmp_path / "store")
    assert not store.failures

    for name, starts in {"film": BIKES_STARTS, "segment": [100, 137, 187]}.items():
        video = store[name]
        assert video["shots/start"].tolist() == video["keyframes/shots"].tolist() == starts
        of_frame = np.searchsorted(starts, video["frames/index"], side="right") - 1
        assert (video["shots/of_frame"] == of_frame).all()
        assert video["shots/camera"].shape == (16, 3)
        index = video["keyframes/index"]
        assert set(np.searchsorted(starts, index, side="right") - 1) == set(range(len(starts)))
        assert video["keyframes/time"] == pytest.approx(index / 25)
        assert len(video["keyframes_share/index"]) == 8
        _, ours, theirs = np.intersect1d(index, video["frames/index"], return_indices=True)
        assert len(ours)
        assert (video["keyframes/features"][ours] == video["appearance/features"][theirs]).all()
    for name in ("three", "black", "still"):
        assert store[name]["shots/start"].tolist() == [0]
        assert store[name]["keyframes/features"].shape == (1, 512)


@pytest.mark.parametrize(
    "settings",
    [{"count": 4, "share": 0.5}, {"count": 0}, {"share": 2}, {"methods": []}, {"methods": ["x"]}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(RecipeError, match="keyframes"):
        load_recipe(settings={f"keyframes.{key}": value for key, value in settings.items()})


def test_the_order_of_methods_is_no_difference():
    one, other = (
        load_recipe(settings={"keyframes.methods": methods}).stages["keyframes"].settings
        for methods in (["change", "shot"], ["shot", "change"])
    )
    assert one == other
