import hashlib
import subprocess
import sys
from argparse import Namespace

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.timm_files import DEFAULT_TAGS, timm_file
from vidgraph.extractors.runtime.weights import (
    digest,
    load_exactly,
    read_checkpoint,
)

STATE = {"weight": torch.ones(2, 3), "bias": torch.zeros(2)}


@pytest.mark.parametrize(
    "saved",
    [
        STATE,
        {"model": STATE, "epoch": 3, "args": Namespace(lr=0.1)},
        {"state_dict": {f"_orig_mod.module.{key}": value for key, value in STATE.items()}},
    ],
)
def test_checkpoints_as_training_scripts_save_them(tmp_path, saved):
    torch.save(saved, tmp_path / "a.pth")
    torch.testing.assert_close(read_checkpoint(tmp_path / "a.pth"), STATE)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Trap()}, tmp_path / "a.pth")
    with pytest.raises(ModelError, match="could run code"):
        read_checkpoint(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("name", "save"), [("a.pth", torch.save), ("a.safetensors", save_file)])
def test_absent_and_damaged_files_are_named(tmp_path, name, save):
    path = tmp_path / name
    with pytest.raises(ModelError, match="no such weights file"):
        read_checkpoint(path)
    save(STATE, path)
    torch.testing.assert_close(read_checkpoint(path), STATE)
    assert digest(path) == hashlib.sha256(path.read_bytes()).hexdigest()
    for content in (path.read_bytes()[:-20], b"", b"<html>Not found</html>"):
        path.write_bytes(content)
        with pytest.raises(ModelError, match=name):
            read_checkpoint(path)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        ({"weight": STATE["weight"]}, r"1 missing \(bias\)"),
        (STATE | {"other": torch.ones(1)}, r"1 unexpected \(other\)"),
        (STATE | {"bias": torch.ones(1)}, r"bias is \(1,\), not \(2,\)"),
    ],
)
def test_a_misfit_is_an_error(state, cause):
    with pytest.raises(ModelError, match=f"a.pth does not fit.*{cause}"):
        load_exactly(nn.Linear(3, 2), state, "a.pth")


def test_a_damaged_file_in_the_hubs_cache_is_named(tmp_path):
    blob = tmp_path / "blobs" / hashlib.sha256(b"weights").hexdigest()
    link = tmp_path / "snapshots" / "main" / "model.safetensors"
    for file in blob, link:
        file.parent.mkdir(parents=True)
    link.symlink_to(f"../../blobs/{blob.name}")
    blob.write_bytes(b"weights")
    assert digest(link) == blob.name
    blob.write_bytes(b"weighty")
    with pytest.raises(ModelError, match=f"Delete {blob}"):
        digest(link)


def test_cached_weights_are_found_without_torch_or_the_network(monkeypatch):
    path = timm_file("resnet18.a1_in1k", None)
    assert timm_file("resnet18", None) == path
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = """
import sys
from vidgraph.extractors.runtime.timm_files import timm_file
from vidgraph.extractors.runtime.timm_files import DEFAULT_TAGS, timm_file
from vidgraph.extractors.runtime.weights import hub_file
for name in ("resnet18.a1_in1k", "resnet18"):
    print(timm_file(name, None), "torch" in sys.modules)
hub_file("nobody/nothing", "model.safetensors")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == f"{path} False\n" * 2
    assert "ModelError: cannot get model.safetensors of nobody/nothing" in run.stderr


def test_bare_names_mean_what_they_mean_in_timm():
    for name, tagged in DEFAULT_TAGS.items():
        assert timm.get_pretrained_cfg(name).hf_hub_id == f"timm/{tagged}"


def test_a_misspelt_model_gets_suggestions():
    with pytest.raises(ModelError, match=r"did you mean resnet50\.a1_in1k"):
        timm_file("resnet50.a1_in1", None)
