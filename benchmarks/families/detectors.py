"""Detectors of transformers and of torchvision."""

import json
import string
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from vidgraph.extractors.objects.detectors.torchvision.models import Config, build
from vidgraph.pipeline.stages.objects import ObjectsStage

from ..seeded import like_trained
from .base import SMALL, Builder, Family, Frames, device_of, letters_tokenizer, saved

QUERIES = ["pancake", "red hoop"]
_HEAD = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 30}
_HEAD |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "num_labels": 5}
_SQUARE = {"size": {"height": 128, "width": 128}}
_SHORT = {"size": {"shortest_edge": 96, "longest_edge": 256}}
_STAGES = {"embedding_size": 16, "hidden_sizes": [16, 32, 48, 64], "depths": [1] * 4}
_LAST_THREE = {"out_indices": [2, 3, 4]}


@torch.no_grad()
def _varied(model: Any) -> Any:
    """Heads start at zero or at one prior, which would make all of a frame's guesses alike."""
    for name, value in like_trained(model).named_parameters():
        if value.ndim == 2 and any(key in name for key in ("bbox", "box_head", "class", "score")):
            value.normal_(0, 0.5 / value.shape[1] ** 0.5)
        elif name.endswith("detection_tokens"):
            value.normal_()
    return model


def _fixed(folder: Path, model: Any, processor: Any) -> Family:
    def stock(frames: Frames) -> Any:
        outputs = model(**processor(list(frames), return_tensors="pt").to(device_of(model)))
        sizes = [frames.shape[1:3]] * len(frames)
        return processor.post_process_object_detection(outputs, -1, sizes)

    return Family(ObjectsStage, saved(folder, _varied(model), processor), model, stock)


def _real_time(kind: str, folder: Path, small: bool) -> Family:
    sizes: dict[str, Any] = {"num_labels": 80}
    if small:
        backbone = transformers.RTDetrResNetConfig(**_STAGES, **_LAST_THREE)
        sizes = _HEAD | {"backbone_config": backbone, "encoder_in_channels": [32, 48, 64]}
        sizes |= {"encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3}
    config = getattr(transformers, f"{kind}Config")(**sizes)
    model = getattr(transformers, f"{kind}ForObjectDetection")(config)
    return _fixed(folder, model, transformers.RTDetrImageProcessor(**(_SQUARE if small else {})))


def _detr_like(kind: str, folder: Path, small: bool) -> Family:
    backbone = transformers.ResNetConfig(**(_STAGES if small else {}), **_LAST_THREE)
    config = getattr(transformers, f"{kind}Config")(
        backbone_config=backbone, **(_HEAD if small else {"num_labels": 91})
    )
    model = getattr(transformers, f"{kind}ForObjectDetection")(config)
    processor = getattr(transformers, f"{kind}ImageProcessor")(**(_SHORT if small else {}))
    return _fixed(folder, model, processor)


def _yolos(folder: Path, small: bool) -> Family:
    config = transformers.YolosConfig(**(SMALL if small else {}), num_labels=5)
    processor = transformers.YolosImageProcessor(**(_SHORT if small else {}))
    return _fixed(folder, transformers.YolosForObjectDetection(config), processor)


def _owl(kind: str, folder: Path, small: bool) -> Family:
    tokenizer, text = letters_tokenizer()
    tokenizer.model_max_length, tokenizer.pad_token = 16, "!"
    side, sizes = (128, SMALL) if small else (960, {})
    config = getattr(transformers, f"{kind}Config")(
        text_config=text | sizes,
        vision_config=sizes | {"image_size": side, "patch_size": 16},
        projection_dim=sizes.get("hidden_size", 512),
    )
    model = _varied(getattr(transformers, f"{kind}ForObjectDetection")(config))
    model.class_head.logit_shift.weight.data *= 0.1
    model.class_head.logit_scale.weight.data *= 0.1
    images = getattr(transformers, f"{kind}ImageProcessor")(size={"height": side, "width": side})
    processor = getattr(transformers, f"{kind}Processor")(images, tokenizer)

    def stock(frames: Frames) -> Any:
        inputs = processor(list(frames), [QUERIES] * len(frames), return_tensors="pt")
        sizes = [frames.shape[1:3]] * len(frames)
        outputs = model(**inputs.to(device_of(model)))
        return processor.post_process_grounded_object_detection(outputs, -1, sizes)

    return Family(ObjectsStage, saved(folder, model, processor) | {"labels": QUERIES}, model, stock)


def _grounding_dino(folder: Path, small: bool) -> Family:
    # The model knows BERT's numbers for [CLS], [SEP] and the full stop.
    tokens = [f"[unused{number}]" for number in range(1030)]
    tokens[0], tokens[100:104], tokens[1012] = "[PAD]", ["[UNK]", "[CLS]", "[SEP]", "[MASK]"], "."
    tokens += [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
    tokenizer = transformers.BertTokenizer({token: i for i, token in enumerate(tokens)})
    sizes: dict[str, Any] = {}
    if small:
        swin = {"embed_dim": 8, "depths": [1] * 4, "num_heads": [1] * 4, **_LAST_THREE}
        sizes = _HEAD | {"backbone_config": transformers.SwinConfig(**swin)}
        sizes |= {"text_config": {"model_type": "bert", "vocab_size": len(tokens), **SMALL}}
    config = transformers.GroundingDinoConfig(**sizes)
    model = _varied(transformers.GroundingDinoForObjectDetection(config))
    model.model.decoder.layer_norm.weight.data *= 0.1  # or every score is 1
    images = transformers.GroundingDinoImageProcessor(**(_SHORT if small else {}))
    processor = transformers.GroundingDinoProcessor(images, tokenizer)

    def stock(frames: Frames) -> Any:
        inputs = processor(list(frames), [QUERIES] * len(frames), return_tensors="pt")
        outputs = model(**inputs.to(device_of(model)))
        chances, ids = outputs.logits, inputs["input_ids"][0]
        # The library's scores count the marks between the labels as well.
        chances[..., : len(ids)].masked_fill_(ids < 1030, -torch.inf)
        found = processor.post_process_grounded_object_detection(
            outputs, threshold=-1, target_sizes=[frames.shape[1:3]] * len(frames)
        )
        second = int((ids == 1012).nonzero()[0])
        labels = (chances.argmax(-1) > second).long()
        return [each | {"labels": own} for each, own in zip(found, labels, strict=True)]

    return Family(ObjectsStage, saved(folder, model, processor) | {"labels": QUERIES}, model, stock)


def _rcnn(kind: str, folder: Path, small: bool) -> Family:
    name = f"{kind}rcnn_resnet{18 if small else 50}_fpn"
    little = {"min_size": 96, "channels": 32, "box_width": 32, "mask_widths": [16]}
    config = little | {"rpn_post_nms_top_n_test": 50} if small else {}
    model = build(name, 91, Config(**config)).eval()
    model.roi_heads.detections_per_img = 20
    for key, value in (state := model.state_dict()).items():
        if key.endswith("bn2.weight" if small else "bn3.weight"):
            value.fill_(0.1)  # keeps an untrained model's values in range
    state["roi_heads.box_predictor.cls_score.bias"][1] = np.log(91)  # one class that scores
    torch.save(state, weights := folder / "rcnn.pth")
    (folder / "rcnn.json").write_text(json.dumps(config))

    def stock(frames: Frames) -> Any:
        return model(list(torch.from_numpy(frames).to(device_of(model)).permute(0, 3, 1, 2) / 255))

    settings = {"model": name, "weights": str(weights), "config": str(folder / "rcnn.json")}
    return Family(ObjectsStage, settings, model, stock)


BUILDERS: dict[str, Builder] = {
    "RT-DETR R50": partial(_real_time, "RTDetr"),
    "RT-DETRv2 R50": partial(_real_time, "RTDetrV2"),
    "D-FINE": partial(_real_time, "DFine"),
    "Conditional DETR": partial(_detr_like, "ConditionalDetr"),
    "Deformable DETR": partial(_detr_like, "DeformableDetr"),
    "YOLOS": _yolos,
    "OWLv2 B/16": partial(_owl, "Owlv2"),
    "OWL-ViT B/16": partial(_owl, "OwlViT"),
    "Grounding DINO": _grounding_dino,
    "Faster R-CNN": partial(_rcnn, "faster"),
    "Mask R-CNN": partial(_rcnn, "mask"),
}
