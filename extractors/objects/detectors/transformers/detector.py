"""transformers loads, preprocesses and decodes boxes. Region features come from the backbone."""

import inspect
import math
import threading
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_leaves, tree_map_only
from torchvision.ops import box_convert, clip_boxes_to_image
from transformers import (
    MODEL_FOR_OBJECT_DETECTION_MAPPING,
    AutoConfig,
    AutoImageProcessor,
    AutoModelForObjectDetection,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
)

from ....errors import ModelError
from ....optimize.tuning import tune
from ....runtime.device import Device
from ....runtime.transformers_models import load_model, load_part, loading, preprocess
from ...pooling import roi_mean
from ..base import Candidates, FeatureMap
from ..choice import Choice
from .files import is_open, saved_detector

MOST_CANDIDATES = 1000
_BACKBONES = "backbone", "conv_encoder", "vision_backbone", "vision_model", "vit"


class TransformersDetector:
    def __init__(self, choice: Choice, device: Device) -> None:
        saved = saved_detector(choice)
        self._kind, self._queries = (
            saved.model_type,
            choice.queries if is_open(choice.model) else (),
        )
        config = load_part(AutoConfig, saved)
        if not (self._queries or type(config) in MODEL_FOR_OBJECT_DETECTION_MAPPING):
            raise saved.wrong_kind("an object detector")
        auto = AutoModelForZeroShotObjectDetection if self._queries else AutoModelForObjectDetection
        model = load_model(auto, saved)
        self._processor = load_part(AutoProcessor if self._queries else AutoImageProcessor, saved)
        self._images = self._processor.image_processor if self._queries else self._processor
        self._sizes = {"size": _scaled(dict(self._images.size), choice.size)} if choice.size else {}
        self._arguments = inspect.signature(model.forward).parameters
        self._texts: dict[str, Tensor] = {}
        with loading(saved):
            if self._queries:
                self._read_queries(config, device)
            self._seen = threading.local()  # frames run on several threads at once
            self.model: Any = self._tuned(model, device)

    def _read_queries(self, config: Any, device: Device) -> None:
        tokenizer, queries = self._processor.tokenizer, self._queries
        if "grounding-dino" in self._kind:
            names = [query.lower().replace(".", " ").strip() for query in queries]
            tokens = tokenizer(". ".join(names) + ".", return_tensors="pt")
            ids = tokens["input_ids"][0]
            if len(ids) > config.max_text_len:
                raise ModelError(
                    f"objects.labels has {len(ids)} tokens, over the model's {config.max_text_len}"
                )
            stops = ids == tokenizer.convert_tokens_to_ids(".")
            self._tokens_of = [
                ((stops.cumsum(0) == number) & ~stops & (torch.arange(len(ids)) > 0)).nonzero()[
                    :, 0
                ]
                for number in range(len(names))
            ]
        elif self._kind == "omdet-turbo":
            tokens = self._processor(
                torch.zeros(3, 32, 32), text=list(queries), return_tensors="pt"
            )
        else:
            most = config.text_config.max_position_embeddings
            tokens = tokenizer(
                list(queries),
                padding="max_length",
                max_length=most,
                truncation=True,
                return_tensors="pt",
            )
        self._texts = {
            k: v.to(device.torch) for k, v in tokens.items() if not k.startswith("pixel")
        }

    def _tuned(self, model: nn.Module, device: Device) -> nn.Module:
        """Only the backbone is in half precision: rounding the heads moves boxes by pixels."""
        path = next(n for n, _ in model.named_modules() if n.rpartition(".")[2] in _BACKBONES)
        backbone = model.get_submodule(path)
        model.set_submodule(path, nn.Identity())
        model = tune(model, replace(device, dtype=torch.float32))
        backbone = tune(backbone, device)

        def converted(values: Any, dtype: torch.dtype) -> Any:
            return tree_map_only(
                Tensor, lambda x: x.to(dtype) if x.is_floating_point() else x, values
            )

        def keep(_: nn.Module, __: Any, outputs: Any) -> Any:
            self._seen.outputs = outputs = converted(outputs, torch.float32)
            return outputs

        backbone.register_forward_pre_hook(
            lambda _, *given: converted(given, device.dtype), with_kwargs=True
        )
        backbone.register_forward_hook(keep)
        model.set_submodule(path, backbone)
        return model

    def encode(self, pixels: Tensor) -> "Detected":
        count, height, width, _ = pixels.shape
        inputs = preprocess(self._images, pixels, **self._sizes)
        texts = {key: torch.cat([ids] * count) for key, ids in self._texts.items()}
        options = {"interpolate_pos_encoding": True} if self._sizes else {}
        given = {k: v for k, v in (inputs | texts | options).items() if k in self._arguments}
        outputs = self.model(**given)
        # The part of the input that the frame fills. OWLv2 pads it to a square, and has no mask.
        across, down = width / max(height, width), height / max(height, width)
        if self._kind != "owlv2":
            mask = inputs.get("pixel_mask", pixels.new_ones(1, 1, 1))[0].float()
            across, down = float(mask[0].mean()), float(mask[:, 0].mean())
        maps = self._maps(outputs, inputs["pixel_values"].shape[2:])
        early = min(
            maps, key=lambda m: abs(math.log(inputs["pixel_values"].shape[3] / m.shape[3] / 8))
        )
        first, last = (
            FeatureMap(m, (m.shape[3] * across / width, m.shape[2] * down / height))
            for m in (early, maps[-1])
        )
        return Detected(first, last, self._candidates(outputs, count, (height, width)))

    def _maps(self, outputs: Any, size: torch.Size) -> list[Tensor]:
        """The backbone's (B, C, h, w) maps, finest first."""
        seen, self._seen.outputs = self._seen.outputs, None
        if self._kind.startswith("owl"):
            return [outputs.image_embeds.permute(0, 3, 1, 2)]
        if self._kind == "yolos":
            rows, columns = (side // self.model.config.patch_size for side in size)
            return [
                seen.last_hidden_state[:, 1 : 1 + rows * columns].mT.unflatten(2, (rows, columns))
            ]
        # Position embeddings of the same sizes may follow the maps.
        found = [
            x
            for x in tree_leaves(seen)
            if torch.is_tensor(x) and x.ndim == 4 and x.is_floating_point()
        ]
        by_width = {x.shape[3]: x for x in reversed(found)}
        return [by_width[width] for width in sorted(by_width, reverse=True)]

    def _candidates(self, outputs: Any, count: int, size: tuple[int, int]) -> Candidates:
        if "grounding-dino" in self._kind:  # the library's own labels are loose words
            chances = outputs.logits.sigmoid()
            by_query = torch.stack(
                [chances[..., tokens].amax(-1) for tokens in self._tokens_of], -1
            )
            corners = box_convert(outputs.pred_boxes, "cxcywh", "xyxy") * chances.new_tensor(
                size[::-1] * 2
            )
            found = [
                {"boxes": boxes, "scores": scores, "labels": labels}
                for boxes, scores, labels in zip(corners, *by_query.max(-1), strict=True)
            ]
        else:
            decode = (
                "post_process_grounded_object_detection"
                if self._queries
                else "post_process_object_detection"
            )
            found = getattr(self._processor, decode)(
                outputs, threshold=-1, target_sizes=[size] * count
            )
        orders = [
            each["scores"].argsort(descending=True, stable=True)[:MOST_CANDIDATES] for each in found
        ]

        def column(name: str, padding: int = 0) -> Tensor:
            rows = [each[name][order] for each, order in zip(found, orders, strict=True)]
            return pad_sequence(rows, batch_first=True, padding_value=padding)

        if not all(len(order) for order in orders):
            raise FloatingPointError("the detector gave values that are not finite")
        return Candidates(
            clip_boxes_to_image(column("boxes"), size), column("scores", -1), column("labels")
        )


def _scaled(own: dict[str, int], short: int) -> dict[str, int]:
    """A processor's size, with another short side."""
    sides = {key: side for key, side in own.items() if side}
    return {key: round(side * short / min(sides.values())) for key, side in sides.items()}


@dataclass
class Detected:
    early: FeatureMap
    late: FeatureMap
    candidates: Candidates

    def detect(self) -> Candidates:
        return self.candidates

    def heads(self, boxes: Tensor) -> list[Tensor]:
        return [self.candidates.scores[:, :20]]  # many models order their queries by score

    def features(self, boxes: Tensor) -> Tensor:
        return roi_mean(self.late, boxes).flatten(2)

    def masks(self, boxes: Tensor, labels: Tensor) -> None:
        return None
