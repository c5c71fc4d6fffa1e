"""Frames, photos and what accompanies them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image

import vidgraph
from support.footage import footage
from vidgraph.manifests.errors import ManifestError
from vidgraph.manifests.folders import Census, find_media
from vidgraph.manifests.series import frame_files
from vidgraph.pipeline.execution.work import Work


def film(count, name="bikes.mp4", first=137, step=1):
    return footage(name)[first : first + count * step : step]


@cache
def photos(count, framed=False):
    """Unrelated pieces of real footage. Framed, they are as alike as product shots."""
    rng, frames = np.random.default_rng(count), footage("bikes.mp4", (256, 192))
    found = []
    for number, top, left in rng.integers((len(frames), 128, 192), size=(count, 3)):
        piece = frames[number, top : top + 64, left : left + 64]
        found.append(np.pad(piece, ((16, 16), (16, 16), (0, 0))) if framed else piece)
    return found


def save(folder, names, images):
    folder.mkdir(parents=True, exist_ok=True)
    names = [names.format(i + 1) for i in range(len(images))] if isinstance(names, str) else names
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(folder / name)
    return [str(folder / name) for name in names]


def survey(folder, **options):
    census = Census()
    return [entry.id for entry in find_media(str(folder), census, **options)], census.lines()


@pytest.mark.parametrize(("count", "framed"), [(500, False), (60, True), (12, False), (3, False)])
def test_numbered_photos_of_one_size_are_stills(tmp_path, count, framed):
    save(tmp_path, "{:06}.jpg", photos(count, framed))
    assert survey(tmp_path) == ([f"{i + 1:06}" for i in range(count)], [f"{count} stills"])


@pytest.mark.parametrize(("first", "count", "step"), [(0, 250, 1), (0, 31, 8), (140, 2, 1)])
def test_frames_are_one_video_through_cuts_and_at_a_low_rate(tmp_path, first, count, step):
    save(tmp_path / "clip", "{:06}.jpg", film(count, first=first, step=step))
    assert survey(tmp_path) == (["clip"], ["1 folder of frames"])


@pytest.mark.parametrize(
    "names",
    [
        [f"{i / 4:g}.jpg" for i in range(12)],
        [f"frame_{i * 0.04:.3f}s.jpg" for i in range(12)],
        [f"00-{(55 + i) // 60:02}-{(55 + i) % 60:02}.jpg" for i in range(12)],
        [f"{1403636579763555584 + 50_000_000 * i + i**3}.png" for i in range(12)],
        [f"key{i * i}.jpg" for i in range(12)],
        [f"take1.{i}.jpg" for i in range(12)],
    ],
)
def test_frames_named_by_time_are_one_video_in_order(tmp_path, names):
    files = save(tmp_path / "clip", names, film(12))
    assert survey(tmp_path)[0] == ["clip"] and frame_files(str(tmp_path / "clip")) == files


@pytest.mark.parametrize(
    ("extras", "count"),
    [
        (["flow_x_{:05}.jpg", "flow_y_{:05}.jpg"], 6),
        (["x_{:05}.jpg", "y_{:05}.jpg"], 6),
        (["img_{:05}.png"], 6),
        (["img_{:05}_depth.png"], 6),
        (["thumbnail.jpg", "cover.png"], 1),
        (["overview.jpg"], 1),
    ],
)
def test_sidecars_do_not_join_frames(tmp_path, extras, count):
    files = save(tmp_path / "clip", "img_{:05}.jpg", film(6))
    for names in extras:
        save(tmp_path / "clip", names, photos(count))
    ids, lines = survey(tmp_path)
    assert ids == ["clip"] and lines[1].startswith(f"Passed over: {len(extras) * count} flow")
    assert frame_files(str(tmp_path / "clip")) == files


def test_sidecars_do_not_displace_or_join_videos(tmp_path):
    posters = "Talk [id].webp", "Talk [id].gif", "a.mkv.jpg", "a-poster.png", "folder.jpg", "c.jpg"
    for name in ("Talk [id].mp4", "a.mkv", "dog.jpg", "b.avifs", "d.mpo", "e.ps", *posters):
        (tmp_path / name).touch()
    save(tmp_path / "thumbnails", ["a.jpg", "unknown.jpg"], photos(2))
    save(tmp_path / "c/rgb", "{}.jpg", film(3))
    for folder in "c/flow", "flow/u/c", "masks/a":
        save(tmp_path / folder, "{}.jpg", film(3))
    assert survey(tmp_path) == (
        ["Talk [id]", "a", "b", "d", "dog", "c/rgb", "thumbnails/unknown"],
        [
            "3 videos, 3 stills, 1 folder of frames",
            "Passed over: 9 flow, depth and mask images, 7 thumbnails and posters, 1 .ps file",
        ],
    )
    assert "a-poster" in survey(tmp_path, everything=True)[0]


@pytest.mark.parametrize("names", [("walk_{}.jpg", "run_{}.jpg"), ("v1_{}.jpg", "v2_{}.jpg")])
def test_several_videos_frames_in_one_folder_are_refused(tmp_path, names):
    save(tmp_path, names[0], film(10))
    save(tmp_path, names[1], film(10, "bigbuckbunny.mp4", 60))
    with pytest.raises(ManifestError, match="give each video a folder of its own"):
        survey(tmp_path)


def test_a_doubtful_folder_is_refused_unless_its_siblings_tell(tmp_path):
    save(tmp_path / "odd", "{}.jpg", photos(3, framed=True))
    with pytest.raises(ManifestError, match=r"odd: .* one video's frames or separate photos"):
        survey(tmp_path)
    assert survey(tmp_path, everything=True)[0] == ["odd", "odd/1", "odd/2", "odd/3"]
    for name in "abc":
        save(tmp_path / name, "{}.jpg", film(3))
    assert survey(tmp_path)[0] == ["a", "b", "c", "odd"]


def test_photos_are_noticed_among_many_folders_of_frames(tmp_path):
    for number in range(45):
        save(tmp_path / f"clip{number}", "{}.jpg", film(2, first=137 + number))
    assert survey(tmp_path)[1] == ["45 folders of frames"]
    save(tmp_path / "photos", "{}.jpg", photos(12))
    with pytest.raises(ManifestError, match="photos: its numbered images"):
        survey(tmp_path)


def test_a_still_is_stored_once(tmp_path):
    (path,) = save(tmp_path, "photo.jpg", photos(1))
    assert vidgraph.read_frames(path).index.tolist() == [0]
    assert not vidgraph.extract(path, tmp_path / "s", only="shots").failures
    video = vidgraph.open(tmp_path / "s")["photo"]
    assert video["frames/index"].tolist() == video["shots/of_frame"].tolist() == [0]


def test_a_still_that_an_older_store_repeats_takes_further_stages(tmp_path, monkeypatch):
    (path,) = save(tmp_path, "photo.jpg", photos(1))
    with monkeypatch.context() as older:
        older.setattr(Work, "_as_stored", lambda _, timeline: replace(timeline, is_still=False))
        vidgraph.extract(path, tmp_path / "s", only="frames")
    assert not vidgraph.extract(path, tmp_path / "s", "default", only="shots").failures
    assert vidgraph.open(tmp_path / "s")["photo"]["shots/of_frame"].tolist() == [0] * 32
