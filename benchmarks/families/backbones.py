"""Image backbones, and models of images and text."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch.nn.functional import normalize

from vidgraph.pipeline.stages.appearance import AppearanceStage
from vidgraph.pipeline.stages.embedding import EmbeddingStage

from ..seeded import seeded_network
from ..speed.stock import StockNetwork
from .base import SMALL, Builder, Family, Frames, device_of, letters_tokenizer, saved


def _timm(little: str, full: str, folder: Path, small: bool) -> Family:
    name = little if small else full
    network = StockNetwork(name, weights := seeded_network(name, folder))
    return Family(AppearanceStage, {"model": name, "weights": weights}, network.model, network)


def _backbone(folder: Path, model: Any, processor: Any) -> Family:
    def stock(frames: Frames) -> torch.Tensor:
        inputs = processor(list(frames), return_tensors="pt").to(device_of(model))
        return model(**inputs).pooler_output.flatten(1)

    return Family(AppearanceStage, saved(folder, model, processor), model, stock)


def _dinov2(folder: Path, small: bool) -> Family:
    sizes = SMALL if small else {"hidden_size": 384, "num_attention_heads": 6}
    model = transformers.Dinov2Model(transformers.Dinov2Config(image_size=518, **sizes))
    return _backbone(folder, model, transformers.BitImageProcessor(size={"shortest_edge": 256}))


def _convnext(folder: Path, small: bool) -> Family:
    sizes = {"hidden_sizes": [16, 16, 32, 32], "depths": [1] * 4, "initializer_range": 0.2}
    model = transformers.ConvNextModel(transformers.ConvNextConfig(**(sizes if small else {})))
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 224})
    return _backbone(folder, model, processor)


def _swin(folder: Path, small: bool) -> Family:
    sizes = {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 2], "initializer_range": 0.1}
    model = transformers.SwinModel(transformers.SwinConfig(**(sizes if small else {})))
    return _backbone(folder, model, transformers.ViTImageProcessor())


def _two_towers(kind: str, folder: Path, small: bool) -> Family:
    tokenizer, text = letters_tokenizer()
    sizes = SMALL if small else {}
    config = getattr(transformers, f"{kind}Config")(text_config=text | sizes, vision_config=sizes)
    model = getattr(transformers, f"{kind}Model")(config)
    processor = getattr(transformers, f"{kind}ImageProcessor")()

    def stock(frames: Frames) -> torch.Tensor:
        inputs = processor(list(frames), return_tensors="pt").to(device_of(model))
        return normalize(model.get_image_features(**inputs).pooler_output)

    def texts(words: list[str]) -> torch.Tensor:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        inputs = tokenizer(words, padding=True, return_tensors="pt")
        if kind != "CLIP":
            full = tokenizer(words, padding="max_length", max_length=64, return_tensors="pt")
            inputs = {"input_ids": full["input_ids"]}
        return normalize(model.get_text_features(**inputs).pooler_output)

    return Family(EmbeddingStage, saved(folder, model, processor, tokenizer), model, stock, texts)


def _open_clip(folder: Path, small: bool) -> Family:
    import open_clip

    config = open_clip.get_model_config("ViT-B-32-quickgelu")
    if small:
        config["vision_cfg"] |= {"layers": 2, "width": 64, "head_width": 32}
        config["text_cfg"] |= {"layers": 2, "width": 32, "heads": 2}
    folder.mkdir(exist_ok=True)
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{folder}")
    save_file(model.eval().state_dict(), folder / "open_clip_model.safetensors")

    def stock(frames: Frames) -> torch.Tensor:
        images = torch.stack([transform(Image.fromarray(frame)) for frame in frames])
        return model.encode_image(images.to(device_of(model)), normalize=True)

    def texts(words: list[str]) -> torch.Tensor:
        return model.encode_text(open_clip.get_tokenizer("ViT-B-32")(words), normalize=True)

    return Family(EmbeddingStage, {"model": str(folder)}, model, stock, texts)


BUILDERS: dict[str, Builder] = {
    "ResNet-50, timm": partial(_timm, "resnet18", "resnet50"),
    "ViT-B/16, timm": partial(_timm, "test_vit", "vit_base_patch16_224"),
    "DINOv2 S/14": _dinov2,
    "ConvNeXt-T": _convnext,
    "Swin-T": _swin,
    "CLIP B/32": partial(_two_towers, "CLIP"),
    "CLIP B/32, OpenCLIP": _open_clip,
    "SigLIP B/16": partial(_two_towers, "Siglip"),
    "SigLIP 2 B/16 NaFlex": partial(_two_towers, "Siglip2"),
}
