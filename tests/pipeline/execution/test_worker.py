"""Decoders that hang or crash, networks that run out of memory, and the caller's process."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import vidgraph
from support.commands import write_corpus
from vidgraph.pipeline.execution.work import Work

FAULTY_DECODER = """
import os, signal, time
from pathlib import Path
from vidgraph.pipeline.video import sources

def open_video(path, *arguments, sound=sources.open_video, **options):
    name, mark = Path(path).stem, Path(path).with_suffix(".seen")
    if name == "hangs":
        time.sleep(1000)
    if name == "crashes" or (name == "once" and not mark.exists()):
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return sound(path, *arguments, **options)

sources.open_video = open_video
"""


class Brightness(vidgraph.FrameStage):
    setups = 0

    def setup(self):
        Brightness.setups += 1

    def compute(self, pixels):
        if len(pixels) > 3:
            raise torch.OutOfMemoryError
        return {"mean": pixels.float().mean((1, 2, 3))}


def test_each_bad_video_fails_alone_and_the_networks_stay_loaded(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_DECODER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    corpus, store = write_corpus(tmp_path / "videos", 3), tmp_path / "store.zarr"
    for name in ("hangs", "crashes", "once"):
        (corpus / f"{name}.mp4").hardlink_to(corpus / "v0000.mp4")
    recipe = {"frames": {"count": 10}, "brightness": {"kind": Brightness}}
    outcome = vidgraph.extract(corpus, store, recipe, deadline=3)
    assert outcome.failures.keys() == {"hangs", "crashes"}
    assert "hung" in outcome.failures["hangs"]
    assert "crashed" in outcome.failures["crashes"]
    assert Brightness.setups == 1
    opened = vidgraph.open(store)
    assert opened.failures == outcome.failures
    assert opened.ids == ["once", "v0000", "v0001", "v0002"]
    for id in opened.ids:
        frames = vidgraph.read_frames(corpus / f"{id}.mp4", count=10).pixels
        np.testing.assert_allclose(opened[id]["brightness/mean"], frames.mean((1, 2, 3)), 1e-5)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_no_fault_in_a_decoders_thread_hangs_the_run(tmp_path, monkeypatch):
    corpus = write_corpus(tmp_path / "videos", 2)
    monkeypatch.setattr(Work, "answer", lambda *_: 1 / 0)
    outcome = vidgraph.extract(corpus, tmp_path / "store", only="shots")
    assert all("ZeroDivisionError" in outcome.failures[id] for id in ("v0000", "v0001"))
    monkeypatch.setattr(Work, "answer", lambda *_: sys.exit())
    with pytest.raises(RuntimeError, match="has died"):
        vidgraph.extract(corpus, tmp_path / "store")


STATE = """
import csv, ctypes, os, signal, sys, threading, torch, vidgraph, ray, tqdm

class Heap(ctypes.Structure):
    _fields_ = [(f"n{i}", ctypes.c_size_t) for i in range(10)]

def maps_large_blocks():
    info = ctypes.CDLL(None).mallinfo2
    info.restype = Heap
    before, block = info().n4, bytearray(1 << 30)
    return info().n4 > before

def state():
    handlers = [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    return (
        handlers, sys.excepthook, sys.path[:], csv.field_size_limit(), os.environ["HOME"],
        torch.get_num_threads(), torch.get_rng_state().tolist(), torch.is_grad_enabled(),
        torch.get_float32_matmul_precision(), maps_large_blocks(),
        [thread for thread in threading.enumerate() if not thread.daemon],
    )

torch.set_num_threads(5)
torch.set_float32_matmul_precision("medium")
before = state()
network = {"appearance": {"model": "resnet18.a1_in1k", "size": 64}}
assert vidgraph.extract("list.csv", "here", network).extracted == 2
assert vidgraph.extract("list.csv", "ray", only="frames", ray="local").extracted == 2
assert state() == before, [(a, b) for a, b in zip(before, state()) if a != b]
"""


def test_extract_leaves_its_callers_process_as_it_found_it(tmp_path):
    write_corpus(tmp_path, 2)
    (tmp_path / "list.csv").write_text("path\nv0000.mp4\nv0001.mp4\n")
    subprocess.run([sys.executable, "-c", STATE], cwd=tmp_path, check=True)
