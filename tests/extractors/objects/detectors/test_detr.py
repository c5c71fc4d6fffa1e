from dataclasses import replace
from functools import cache

import pytest
import torch
import transformers
from torch.nn import functional as F
from torchvision.ops import box_iou, clip_boxes_to_image, roi_align
from transformers.image_transforms import get_size_with_aspect_ratio

from support.networks import real_frames, with_statistics
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.objects.detectors.choice import Choice
from vidgraph.extractors.objects.detectors.detr.detector import Detr, input_size
from vidgraph.extractors.objects.detectors.families import family_of
from vidgraph.extractors.optimize.x86.quantization import Int8Conv
from vidgraph.extractors.runtime.device import Device
from vidgraph.extractors.runtime.timm_files import timm_file

MODEL, SIZE = "facebook/detr-resnet-50", 480


def detr_labels(model):
    return family_of(model).labels(Choice(model))


@cache
def detector(precision):
    return Detr(MODEL, None, SIZE, Device.choose("cpu", precision))


@torch.no_grad()
def check_against_stock(ours, stock, frames):
    edges = {"shortest_edge": ours.size, "longest_edge": round(ours.size * 1333 / 800)}
    processor, size = transformers.DetrImageProcessor(size=edges), frames.shape[1:3]
    outputs = stock.eval()(**processor(list(frames.numpy()), return_tensors="pt"))
    results = processor.post_process_object_detection(outputs, -1, [size] * len(frames))
    found = ours.encode(frames).detect()
    for row, expected in enumerate(results):
        boxes = clip_boxes_to_image(expected["boxes"], size)
        gaps, match = (found.boxes[row, :, None] - boxes).abs().amax(-1).min(1)
        assert gaps.max() < 0.05
        assert len(set(match.tolist())) == len(boxes)
        assert torch.equal(found.labels[row], expected["labels"][match])
        assert torch.allclose(found.scores[row], expected["scores"][match], atol=1e-3)
    assert (found.scores.diff() <= 0).all()


def test_float32_equals_transformers():
    stock = transformers.DetrForObjectDetection.from_pretrained(MODEL)
    check_against_stock(detector("float32"), stock, real_frames()[:2])
    assert detr_labels(MODEL) == [stock.config.id2label[index] for index in range(91)]


@pytest.mark.parametrize("backbone", ["timm", "dilated", "transformers"])
@pytest.mark.parametrize("original_names", [True, False])
def test_a_folder_that_transformers_saved(tmp_path, backbone, original_names):
    torch.manual_seed(0)
    timm_resnet = {"backbone": "resnet18", "out_indices": [1, 2, 3, 4]}
    backbones = {
        "timm": transformers.TimmBackboneConfig(**timm_resnet),
        "dilated": transformers.TimmBackboneConfig(**timm_resnet, output_stride=16),
        "transformers": transformers.ResNetConfig(depths=[1, 1, 2, 1], out_features=["stage4"]),
    }
    config = transformers.DetrConfig(
        backbone_config=backbones[backbone],
        dilation=backbone == "dilated",
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        num_queries=5,
        init_std=0.2,
    )
    stock = with_statistics(transformers.DetrForObjectDetection(config))
    stock.save_pretrained(tmp_path, save_original_format=original_names)
    assert detr_labels(str(tmp_path)) == ["LABEL_0", "LABEL_1"]
    ours = Detr(str(tmp_path), None, 96, Device.choose("cpu", "float32"))
    check_against_stock(ours, stock, real_frames()[:1])
    if not torch.cpu._is_vnni_supported():
        return
    int8, expected = Device.choose("cpu", "int8"), ours.encode(real_frames()).late.values
    for device in (int8, replace(int8, dtype=torch.float32)):  # the second has no bfloat16
        coarse = Detr(str(tmp_path), None, 96, device)
        assert any(isinstance(layer, Int8Conv) for layer in coarse.backbone.modules())
        found = coarse.encode(real_frames()).late.values
        assert (found - expected).norm() < 0.1 * expected.norm()


def test_input_sizes_are_those_of_transformers():
    sides = torch.randint(16, 4000, (2000, 2), generator=torch.Generator().manual_seed(0))
    for shape in [*sides.tolist(), (1080, 1920), (800, 800), (750, 1334), (800, 1333)]:
        assert input_size(*shape, 800) == get_size_with_aspect_ratio(shape, 800, 1333)


def test_a_feature_is_the_roi_aligned_last_map():
    frame, box = real_frames()[:1], torch.tensor([[100.0, 30, 260, 200]])
    encoded = detector("float32").encode(frame)
    height, width = input_size(*frame.shape[1:3], SIZE)
    resized = box * torch.tensor([width / frame.shape[2], height / frame.shape[1]] * 2)
    expected = roi_align(encoded.late.values, [resized], 1, 1 / 32, aligned=True)
    torch.testing.assert_close(encoded.features(box[None])[0], expected.flatten(1))
    assert encoded.early.values.shape == (1, 512, -(-height // 8), -(-width // 8))


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_lower_precision_finds_the_same_objects(precision):
    if precision == "int8" and not torch.cpu._is_vnni_supported():
        pytest.skip("this processor has no VNNI")
    frames = real_frames()[:2]
    exact, fast = detector("float32").encode(frames), detector(precision).encode(frames)
    expected, found = exact.detect(), fast.detect()
    sure = expected.scores > 0.97
    assert sure.sum() >= 2
    for row in range(len(frames)):
        same_label = expected.labels[row, :, None] == found.labels[row]
        overlap = box_iou(expected.boxes[row], found.boxes[row]) * same_label
        assert (overlap.amax(1)[sure[row]] > 0.85).all()
    boxes = expected.boxes[:, :20]
    assert F.cosine_similarity(fast.features(boxes), exact.features(boxes), -1).min() > 0.99
    again = Detr(MODEL, None, SIZE, Device.choose("cpu", precision)).encode(frames).detect()
    assert torch.equal(again.boxes, found.boxes)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000)])
def test_degenerate_frames_give_finite_boxes(shape):
    small = detector("auto").encode(torch.zeros(1, *shape, 3, dtype=torch.uint8))
    assert small.features(small.detect().boxes).isfinite().all()


def test_other_models_are_refused():
    device = Device.choose("cpu", "float32")
    with pytest.raises(ModelError, match="is not a DETR"):
        Detr(MODEL, str(timm_file("resnet18.a1_in1k", None)), SIZE, device)
