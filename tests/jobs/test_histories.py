"""Random histories of commands, kills and changing files, against a plain model of the store.

A video is a still whose width and grey level are one number, so every array tells which footage and
which settings it came from. `HISTORIES=100 pytest tests/jobs/test_histories.py` plays more.
"""

import os
import random
import shutil
from contextlib import contextmanager, suppress
from itertools import count
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import vidgraph
from support.stores import files_of
from vidgraph.manifests.contents import content_of
from vidgraph.store.format.files import Folder
from vidgraph.store.format.snapshot import Snapshot
from vidgraph.store.importing import import_features
from vidgraph.store.maintenance.compaction import compact
from vidgraph.store.maintenance.copying import copy
from vidgraph.store.maintenance.removal import remove
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.reader import Store

IDS = "abcd"
ARRAYS = {"frames": "frames/size", "grey": "grey/x", "sum": "sum/x", "made": "made/features"}
computed = []


class Grey(vidgraph.FrameStage):
    class Settings(vidgraph.Settings):
        scale: int = 1

    def compute(self, pixels):
        levels = pixels[:, 0, 0, 0].int()
        if self.settings.scale == 2 and (levels % 5 == 0).any():
            raise ValueError("too dark")
        computed.extend(levels.tolist())
        return {"x": levels * self.settings.scale}


class Sum(vidgraph.DerivedStage):
    needs = ("grey/x",)

    def compute(self, video):
        return {"x": video["grey/x"].sum()[None]}


def expected(stage, level, frames, scale):
    values = {"frames": [level, 4], "grey": [level * scale] * frames, "made": [level]}
    return values.get(stage, [level * scale * frames])


def key_of(id, level, stage, frames, scale):
    """All that a result depends on."""
    return id, level, stage, *{"made": (), "frames": (frames,)}.get(stage, (frames, scale))


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """From some write on, nothing more reaches the disk."""
    left = count(steps, -1)

    def doomed(method):
        def run(*arguments, **options):
            if next(left) <= 0:
                raise Killed
            return method(*arguments, **options)

        return run

    names = "write", "publish", "remove", "remove_tree", "move_tree"
    with (
        suppress(Killed),
        mock.patch.multiple(Folder, **{n: doomed(getattr(Folder, n)) for n in names}),
    ):
        yield


class World:
    def __init__(self, root, seed):
        self.root, self.rng, self.names = root, random.Random(seed), count()
        self.store, self.folder = root / "store", root / "videos"
        self.folder.mkdir()
        self.levels, self.files = {}, {}  # by hash; by id, None while the file is missing
        self.settings = {"frames.count": 1, "grey.scale": 1}
        self.kept = {}  # every result that must be reachable, with the stages and footage for it
        self.shown = {}  # id: the level of the footage that the store has for it
        for id in IDS:
            self.write(id)
        recipe = {"grey": {"kind": Grey}, "sum": {"kind": Sum}}
        vidgraph.extract(self.folder / "a.png", self.store, recipe, self.settings)

    def write(self, id):
        level, file = 10 * (IDS.index(id) + 1) + self.rng.randrange(3), self.folder / f"{id}.png"
        frames = [Image.new("RGB", (level, 4), (level, green, 0)) for green in (0, 1)]
        frames[0].save(file, save_all=True, append_images=frames[1:], duration=40)
        os.utime(file, (next(self.names),) * 2)
        self.levels[content_of(str(file))] = self.files[id] = level

    def change_a_file(self):
        self.write(self.rng.choice(IDS))

    def lose_a_file(self):
        id = self.rng.choice(IDS)
        if sum(map(bool, self.files.values())) > 1:
            self.files[id] = (self.folder / f"{id}.png").unlink(missing_ok=True)

    def copy_the_corpus(self):
        self.extract(kill=False, sources=True, shard=(0, 1))
        if all(self.files.values()):
            old, self.folder = self.folder, self.root / f"videos{next(self.names)}"
            shutil.copytree(old, self.folder, copy_function=shutil.copy)
            shutil.rmtree(old)
            self.extract(kill=False, sources=True, shard=(0, 1))

    def redo(self):
        key = self.rng.choice(list(self.settings))
        self.extract({key: self.rng.choice([1, 2, 3])}, key.partition(".")[0])

    def extract(self, change=None, redo=(), kill=None, sources=None, shard=None):
        rng, before = self.rng, self.check()
        kill = rng.random() < 0.3 if kill is None else kill
        sources = rng.random() < 0.6 if sources is None else sources
        shard = shard or rng.choice([(0, 1), (0, 1), (0, 2), (1, 2)])
        wanted = self.settings | (change or {})
        settings = (change or {}) | {"grey.kind": Grey, "sum.kind": Sum}
        computed.clear()
        with killed_after(rng.randrange(40) if kill else 10**9):
            options = {"redo": redo, "shard": shard, "commit_every": 0}
            vidgraph.extract(self.folder if sources else [], self.store, None, settings, **options)
        for id in IDS:
            known = key_of(id, self.files[id], "grey", *wanted.values()) in self.kept
            assert not (known and self.files[id] in computed), "a kept result was computed again"
        stages = vidgraph.open(self.store).stages
        now = {key: stages[key.split(".")[0]].settings[key.split(".")[1]] for key in wanted}
        assert now in (self.settings, wanted)
        self.settings = now
        for id in self.shown.keys() | {id for id in IDS if id in vidgraph.open(self.store)}:
            level = self.levels[vidgraph.open(self.store)[id].fingerprint.content]
            assert level in (self.shown.get(id), self.files[id])
            self.shown[id] = level
        after = self.check()
        if not kill and shard == (0, 1) and now == wanted:
            for id in IDS if sources else before:
                if (level := self.files[id]) and (level % 5 or now["grey.scale"] != 2):
                    assert {"frames", "grey", "sum"} <= after[id] and self.shown[id] == level

    def import_features(self):
        (folder := self.root / f"made{next(self.names)}").mkdir()
        if self.shown:
            id = self.rng.choice(sorted(self.shown))
            np.save(folder / f"{id}.npy", [self.shown[id]])
            import_features(self.store, folder, "made", per_frame=False)
            assert "made" in self.check()[id]

    def compact(self):
        shown = self.check()
        with killed_after(self.rng.choice([self.rng.randrange(60), 10**9])):
            compact(self.store, grace=0)
        for key in list(self.kept):
            id, _, stage = key[:3]
            is_current = key == key_of(id, self.shown[id], stage, *self.settings.values())
            if stage in shown[id] and not is_current:
                del self.kept[key]
        assert self.check() == shown

    def verify(self):
        before, shown = files_of(self.store), self.check()
        findings, stages = verify(self.store), vidgraph.open(self.store).stages.keys()
        assert findings.sound and files_of(self.store) == before
        assert all(set(findings.lacking.get(id, ())) == stages - shown[id] for id in shown)

    def remove(self):
        if len(self.shown) > 1:
            id = self.rng.choice(sorted(self.shown))
            with killed_after(self.rng.choice([self.rng.randrange(30), 10**9])):
                remove(self.store, [id])
            if id not in vidgraph.open(self.store):
                del self.shown[id]
                self.kept = {key: how for key, how in self.kept.items() if key[0] != id}

    def copy(self):
        """Split the store, and go on with the halves joined."""
        shown, halves = self.check(), [self.root / f"store{next(self.names)}" for _ in range(3)]
        ids = sorted(shown)
        with killed_after(self.rng.randrange(60)):
            copy([self.store], halves[0], ids[:2])
        copy([self.store], halves[0], ids[:2])
        copy([self.store], halves[1], ids[1:] or ids)
        copy(halves[:2], halves[2])
        self.store, self.kept = halves[2], {}
        assert self.check() == shown

    def check(self):
        """Hold the store against the model, and return the stages that each video shows."""
        store, shown = vidgraph.open(self.store), {}
        self.shown = self.shown or {"a": self.files["a"]}
        assert store.ids == sorted(self.shown)
        for id, level in self.shown.items():
            shown[id] = {stage for stage, name in ARRAYS.items() if name in store[id]}
            for stage in ARRAYS:
                key = key_of(id, level, stage, *self.settings.values())
                assert stage in shown[id] or key not in self.kept, f"{key} is hidden"
                if stage in shown[id]:
                    values = expected(stage, level, *self.settings.values())
                    assert store[id][ARRAYS[stage]].tolist() == values, "versions are mixed"
                    self.kept[key] = store.stages.values(), store[id].footage, values
        now = Snapshot(store.snapshot.folder)
        for (id, _, stage, *_), (specs, footage, values) in self.kept.items():
            then = now.with_specs(specs).with_footage([now.find(id)], [footage])
            assert Store(then)[id][ARRAYS[stage]].tolist() == values, "a result is unreachable"
        return shown


STEPS = {
    World.extract: 4,
    World.redo: 5,
    World.change_a_file: 3,
    World.lose_a_file: 1,
    World.copy_the_corpus: 1,
    World.import_features: 1,
    World.compact: 3,
    World.verify: 1,
    World.remove: 1,
    World.copy: 0.7,
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("seed", range(int(os.environ.get("HISTORIES", 3))))
def test_no_result_is_lost_and_no_versions_mix(tmp_path, seed):
    world = World(tmp_path, seed)
    world.check()
    for step in world.rng.choices(list(STEPS), list(STEPS.values()), k=50):
        print(step.__name__, world.settings, world.files, world.shown)
        step(world)
        world.check()
