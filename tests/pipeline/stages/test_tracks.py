import numpy as np
import pytest

from support.scenes import ids_of, linked, moving, resampled, scene


def crossing(frames=20):
    step = 400 / frames
    return [
        moving([0, 100, 40, 200], [step, 0], frames),
        moving([400, 100, 440, 200], [-step, 0], frames),
        moving([150, 300, 350, 340], [0, 0], frames),
    ]


def identities(arrays, **settings):
    ids = linked(arrays, **settings)["ids"]
    return [ids_of(arrays, ids, who) for who in range(arrays["who"].max() + 1)]


@pytest.mark.parametrize("assignment", ["optimal", "greedy"])
@pytest.mark.parametrize(("frames", "fps"), [(100, 25), (20, 5), (4, 1), (6, 0.05)])
def test_objects_that_cross_keep_their_identities(frames, fps, assignment):
    arrays = scene(crossing(frames), fps)
    assert sorted(identities(arrays, assignment=assignment)) == [[0], [1], [2]]
    slots = linked(arrays, assignment=assignment)["slots"]
    aligned = np.take_along_axis(arrays["who"], slots, 1)
    np.testing.assert_array_equal(aligned, arrays["who"][np.arange(frames) // 4 * 4])


def test_twins_are_told_apart_by_their_motion():
    assert sorted(identities(scene(crossing(40)[:2], fps=10, looks=[0, 0]))) == [[0], [1]]


def test_twins_are_told_apart_while_the_camera_pans_by_their_spacing():
    arrays = scene(
        [moving([x, 0, x + 50, 50], [-100, 0], 4) for x in (400, 500, 600)], looks=[0] * 3
    )
    arrays["shots/camera"][:, 1] = -100 * np.arange(4)
    assert sorted(identities(arrays)) == [[0], [1], [2]]


def test_twins_who_walk_with_a_swaying_camera_keep_their_identities():
    sway = np.random.default_rng(0).choice([-60, 0, 60], 16)
    paths = [moving([x, 150, x + 50, 330], [0, 0], 16) for x in (100, 160, 220, 540)]
    arrays = scene([path + sway[:, None] * [1, 0, 1, 0] for path in paths], fps=2, looks=[0] * 4)
    # The scenery streams out from the middle, as in a zoom.
    camera, middle = arrays["shots/camera"], np.array([320, 165])
    for t, turn in enumerate(np.diff(sway), 1):
        camera[t] = 1.2 * camera[t - 1, 0], *(1.2 * (camera[t - 1, 1:] - middle) + middle)
        camera[t, 1] += turn
    assert sorted(identities(arrays)) == [[0], [1], [2], [3]]


def test_a_hidden_object_waits_for_its_return_while_its_twin_passes_the_other_way():
    paths = [moving([0, 0, 40, 100], [30, 0], 14), moving([300, 0, 340, 100], [-30, 0], 14)]
    paths[0][6:9] = paths[1][:6] = np.nan
    assert identities(scene(paths, fps=2, looks=[0, 0])) == [[0], [1]]


@pytest.mark.parametrize(
    ("crowd", "label", "settings", "kept"),
    [(3, 0, {}, False), (2, 0, {}, True), (3, 1, {}, True), (3, 0, {"start_score": 0.2}, True)],
)
def test_a_crowd_outshines_a_weak_track_of_its_own_kind(crowd, label, settings, kept):
    paths = [moving([100 * i, 0, 100 * i + 40, 90], [3, 0], 8) for i in range(crowd + 1)]
    scores = np.tile([0.9, *[0.999] * crowd], (8, 1))
    weak, *others = identities(
        scene(paths, labels=[label] + [0] * crowd, scores=scores), **settings
    )
    assert (weak != [-1]) == kept
    assert all(len(ids) == 1 and ids != [-1] for ids in others)


@pytest.mark.parametrize("fps", [25, 1, 0.1])
def test_a_lone_object_is_one_identity(fps):
    assert identities(scene([moving([0, 0, 60, 40], [min(60 / fps, 90), 0], 12)], fps)) == [[0]]


def test_an_identity_survives_a_short_occlusion_but_not_a_long_one():
    paths = crossing(60)
    paths[0][10:18] = paths[2][10:40] = np.nan
    assert list(map(len, identities(scene(paths)))) == [1, 1, 2]


def test_a_newcomer_takes_neither_the_identity_nor_the_row_of_one_who_left():
    paths = [
        moving([0, 0, 40, 90], [0, 0], 4),
        moving([300, 0, 340, 90], [0, 0], 4),
        crossing(4)[2],
    ]
    paths[0][2:] = paths[1][:2] = np.nan
    arrays = scene(paths)
    assert sorted(identities(arrays)) == [[0], [1], [2]]
    aligned = np.take_along_axis(arrays["who"], linked(arrays)["slots"], 1)
    assert all(len(set(column) - {-1}) <= 1 for column in aligned.T)


@pytest.mark.parametrize("method", ["adaptive", "vgt"])
def test_no_identity_crosses_a_cut(method):
    arrays = scene(crossing())
    arrays["shots/of_frame"][10:] = 1
    ids = linked(arrays, method=method)["ids"]
    assert set(ids[:10].flat) & set(ids[10:].flat) == {-1}


def test_repeated_and_backward_frames_get_the_ids_of_the_plain_video():
    arrays, order = scene(crossing(8)), [0, 0, 1, 2, 1, 2, 3, 4, 3, 5, 6, 7, 7, 7]
    np.testing.assert_array_equal(
        linked(resampled(arrays, order))["ids"], linked(arrays)["ids"][order]
    )


def test_phantoms_echoes_and_weak_boxes_get_no_identity():
    person, phantom = moving([0, 0, 100, 200], [2, 0], 9), np.full((9, 4), np.nan)
    phantom[4] = 300, 0, 340, 40
    paths = [person, phantom, person + np.array([0, 0, 80, 0]), person + 400]
    scores = np.tile([0.99, 0.92, 0.9, 0.6], (9, 1))
    scores[5, [0, 2]] = 0.6, 0.55  # a weak box still continues a good track
    assert identities(scene(paths, scores=scores)) == [[0], [-1], [-1], [-1]]


def test_a_still_image_and_a_box_given_once_are_believed():
    assert identities(scene([moving([0, 0, 9, 9], [0, 0], 1)], scores=0.85)) == [[0]]
    paths = crossing()
    paths[0][1:] = np.nan
    assert -1 not in identities(scene(paths))[0]


def test_an_identity_takes_its_commonest_label():
    arrays = scene(crossing()[:1], labels=[3])
    arrays["objects/labels"][[0, 7], 0] = 8
    assert linked(arrays)["labels"].tolist() == [3]


def test_vgt_is_greedy_cosine_plus_iou_between_neighbouring_frames():
    rng = np.random.default_rng(1)
    paths = [np.tile(rng.uniform(0, 60, (4, 2)), 2) + np.array([0, 0, 50, 50]) for _ in range(5)]
    arrays = scene(paths, slots=5)
    boxes, features = arrays["objects/boxes"], arrays["objects/features"].astype(float)
    features /= np.linalg.norm(features, axis=-1, keepdims=True)
    expected = [list(range(5))]
    for t in range(1, 4):
        pairs = []
        for row, i in enumerate(expected[-1]):
            for j in range(5):
                shared = (50 - abs(boxes[t - 1, i, :2] - boxes[t, j, :2])).clip(0).prod()
                pairs.append(
                    (features[t - 1, i] @ features[t, j] + shared / (5000 - shared), row, j)
                )
        chosen = {}
        for _, row, j in sorted(pairs, reverse=True):
            if row not in chosen and j not in chosen.values():
                chosen[row] = j
        expected.append([chosen[row] for row in range(5)])
    assert linked(arrays, method="vgt")["slots"].tolist() == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["adaptive", "vgt"])
@pytest.mark.parametrize("assignment", ["optimal", "greedy"])
def test_slots_are_permutations_and_ids_are_sound_for_any_boxes(method, assignment):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        frames, count, clip = rng.integers(1, [12, 6, 6])
        paths = (
            np.sort(rng.integers(0, 6, (count, frames, 2, 2)), 2).reshape(count, frames, 4) * 20.0
        )
        paths[rng.random((count, frames)) < rng.choice([0, 0.4, 1])] = np.nan
        arrays = scene(paths, slots=5, scores=rng.uniform(0.4, 1.1, (frames, count)).clip(max=1))
        arrays["shots/of_frame"] = np.cumsum(rng.random(frames) < 0.2)
        tracks = linked(arrays, method=method, assignment=assignment, clip_length=clip)
        slots, ids = tracks["slots"], tracks["ids"]
        assert (np.sort(slots) == np.arange(5)).all() and (slots[::clip] == np.arange(5)).all()
        assert (ids[arrays["objects/scores"] < 0.5] == -1).all()
        assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in ids)
        assert np.unique(ids[ids >= 0]).tolist() == list(range(len(tracks["labels"])))


def test_certain_boxes_stay_linked_through_turns_between_sparse_frames():
    x = np.array([0, 10, 20, 30, 1600, 30, 20])[:, None]
    arrays = scene([x * [1, 0, 1, 0] + [0, 0, 40, 100]], fps=0.4, scores=np.ones((7, 1)))
    assert identities(arrays) == [[0]]
