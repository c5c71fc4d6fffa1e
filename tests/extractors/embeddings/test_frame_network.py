from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from torch.nn import functional as F

from support.networks import published, real_frames
from vidgraph.extractors.embeddings import frame_network
from vidgraph.extractors.embeddings.backbones import load_backbone
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.device import Device
from vidgraph.extractors.runtime.preprocessing import Crop, CropAndNormalize

SMALL = "resnet18.a1_in1k"


def network(model=SMALL, precision="float32", weights=None, **options):
    return load_backbone(
        model, weights and str(weights), Device.choose("cpu", precision), **options
    )


def prepared(frames, **config):
    transform = timm.data.create_transform(**config)
    return torch.stack([transform(Image.fromarray(frame.numpy())) for frame in frames])


@pytest.mark.parametrize(
    ("model", "size", "width"),
    [
        ("resnet50.a1_in1k", None, 2048),
        pytest.param("vgg16.tv_in1k", None, 4096, marks=pytest.mark.slow),
        ("vit_small_patch14_dinov2.lvd142m", 322, 384),
        ("vit_base_patch32_clip_224.openai", None, 768),
    ],
)
def test_features_match_stock_timm(model, size, width):
    frames = real_frames()[:2]
    source = {"file": str(published(model)), "custom_load": False}
    options = {"img_size": size} if size else {}
    stock = timm.create_model(model, True, None, source, num_classes=0, **options).eval()
    config = timm.data.resolve_model_data_config(stock)
    config |= {"input_size": (3, size, size)} if size else {}
    with torch.no_grad():
        expected = stock(prepared(frames, **config))
    exact, fast = network(model, size=size)(frames), network(model, "auto", size=size)(frames)
    assert (exact.shape, fast.dtype) == ((2, width), torch.float32)
    assert (exact - expected).norm() < 1e-4 * expected.norm()
    assert F.cosine_similarity(fast, expected).min() > 0.995


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_crops_match_timms_at_any_frame_size(mode):
    random = np.random.default_rng(0)
    for shape in [(2, 40), (224, 224), *random.integers(20, 600, (6, 2))]:
        frame = torch.from_numpy(random.integers(0, 256, (1, *shape, 3), np.uint8))
        size, mean = (64, int(random.choice([64, 48]))), timm.data.IMAGENET_DEFAULT_MEAN
        ours = CropAndNormalize(Crop(size, mode, 0.95, "bicubic", exact=True), mean, mean)
        expected = prepared(
            frame,
            input_size=(3, *size),
            crop_mode=mode,
            crop_pct=0.95,
            interpolation="bicubic",
            normalize=False,
        )
        assert torch.equal(ours.crop(frame), expected)


def test_squash_keeps_the_whole_frame():
    frame = real_frames()[:1]
    expected = np.array(Image.fromarray(frame[0].numpy()).resize((96, 96), Image.BICUBIC))
    found = network(squash=True, size=96).prepare.crop(frame)[0].permute(1, 2, 0)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_frames_feature_depends_on_neither_its_batch_nor_the_threads(precision):
    ours, frames = network(precision=precision), real_frames(count=9)
    alone = torch.cat([ours(frame) for frame in frames.split(1)])
    ours.device = replace(ours.device, threads=2)
    assert torch.equal(ours(frames), alone)


def test_a_torchvision_checkpoint_loads_and_that_of_another_model_does_not(tmp_path):
    stock = torchvision.models.resnet18(num_classes=7).eval()
    torch.save(stock.state_dict(), tmp_path / "own.pth")
    stock.fc = torch.nn.Identity()
    ours, frames = network(weights=tmp_path / "own.pth"), real_frames()[:1]
    expected = stock(ours.prepare(frames))
    torch.testing.assert_close(ours(frames), expected, rtol=1e-3, atol=1e-3)
    with pytest.raises(ModelError, match=r"own\.pth does not fit"):
        network("resnet34", weights=tmp_path / "own.pth")


def test_a_model_that_half_precision_spoils_runs_in_float32(monkeypatch, caplog):
    if Device.choose("cpu", "auto").dtype == torch.float32:
        pytest.skip("this processor has no half precision")
    monkeypatch.setattr(frame_network, "LEAST_COSINE", 0.9999999)
    ours, frames = network(precision="auto"), real_frames()[:1]
    assert "runs in float32" in caplog.text
    torch.testing.assert_close(ours(frames), network()(frames), rtol=0.02, atol=0.02)


@pytest.mark.parametrize(
    "model", ["facebook/dinov2-small", "microsoft/resnet-50", "google/vit-base-patch16-224"]
)
@torch.no_grad()
def test_a_published_backbone_of_transformers_gives_its_pooled_output(model):
    frames, device = real_frames(count=1), Device.choose("cpu", "float32", optimize=False)
    inputs = transformers.AutoImageProcessor.from_pretrained(model)(
        list(frames.numpy()), return_tensors="pt"
    )
    outputs = transformers.AutoModel.from_pretrained(model)(**inputs)
    # This classifier's checkpoint has no pooling layer, so stock's is random.
    expected = outputs.last_hidden_state[:, 0] if "vit" in model else outputs.pooler_output
    found = load_backbone(model, None, device)(frames)
    torch.testing.assert_close(found, expected.flatten(1), atol=1e-3, rtol=1e-3)
