"""Small detectron2 models, trained on the drawn shapes and cached."""

import pickle
import re

import timm
import torch
from detectron2.config import get_cfg
from detectron2.modeling import build_model
from detectron2.structures import BitMasks, Boxes, Instances
from detectron2.utils.events import EventStorage
from filelock import FileLock

from examples.world.detector import fit

from .shapes import CACHE

COMMON = {
    "INPUT.MIN_SIZE_TEST": 128,
    "MODEL.DEVICE": "cpu",
    "MODEL.BACKBONE.FREEZE_AT": 5,
    "MODEL.RESNETS.DEPTH": 18,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 64,
    "MODEL.PIXEL_STD": [57.4, 57.1, 58.4],
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": [[1.0]],
    "MODEL.ANCHOR_GENERATOR.SIZES": [[22, 36]],
    "MODEL.RPN.PRE_NMS_TOPK_TRAIN": 100,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 50,
    "MODEL.ROI_HEADS.NUM_CLASSES": 3,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 24,
    "MODEL.ROI_MASK_HEAD.CONV_DIM": 16,
}
PYRAMID = {
    "MODEL.BACKBONE.NAME": "build_resnet_fpn_backbone",
    "MODEL.RESNETS.OUT_FEATURES": ["res3", "res4", "res5"],
    "MODEL.FPN.IN_FEATURES": ["res3", "res4", "res5"],
    "MODEL.FPN.OUT_CHANNELS": 32,
    "MODEL.RPN.IN_FEATURES": ["p3", "p4", "p5", "p6"],
    "MODEL.ROI_HEADS.IN_FEATURES": ["p3", "p4", "p5"],
    "MODEL.ROI_BOX_HEAD.NAME": "FastRCNNConvFCHead",
    "MODEL.ROI_BOX_HEAD.NUM_FC": 2,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 128,
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 7,
}
MODELS = {
    "fpn": PYRAMID
    | {
        "MODEL.MASK_ON": True,
        "MODEL.ROI_HEADS.NAME": "StandardROIHeads",
        "MODEL.ROI_MASK_HEAD.NUM_CONV": 2,
    },
    "cascade": PYRAMID
    | {
        "INPUT.FORMAT": "RGB",
        "MODEL.FPN.FUSE_TYPE": "avg",
        "MODEL.FPN.NORM": "GN",
        "MODEL.ROI_HEADS.NAME": "CascadeROIHeads",
        "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": True,
        "MODEL.ROI_BOX_HEAD.POOLER_TYPE": "ROIAlign",
    },
    "c4": {
        "MODEL.MASK_ON": True,
        "MODEL.RESNETS.WIDTH_PER_GROUP": 2,
        "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": 6,
        "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": 2,
    },
}


def detectron2_detector(kind):
    """`objects` settings. The C4 model is saved as in the model zoo, the others as by a trainer."""
    folder = CACHE / "detectron2"
    folder.mkdir(parents=True, exist_ok=True)
    path, weights = folder / f"{kind}.yaml", folder / f"{kind}.{'pkl' if kind == 'c4' else 'pth'}"
    config = get_cfg()
    config.merge_from_list([part for pair in (COMMON | MODELS[kind]).items() for part in pair])
    with FileLock(folder / f"{kind}.lock"):
        if not path.exists() or path.read_text() != config.dump():
            state = _train(config).state_dict()
            if kind == "c4":
                arrays = {name: value.numpy() for name, value in state.items()}
                weights.write_bytes(pickle.dumps({"model": arrays, "__author__": "test"}, 2))
            else:
                torch.save({"model": state, "iteration": 300}, weights)
            path.write_text(config.dump())
    return {"model": "detectron2", "config": str(path), "weights": str(weights)}


def _train(config):
    torch.manual_seed(0)
    model = build_model(config)
    bgr = config.INPUT.FORMAT == "BGR"
    resnet = getattr(model.backbone, "bottom_up", model.backbone)
    imagenet = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict()
    if bgr:
        imagenet["conv1.weight"] = imagenet["conv1.weight"].flip(1)
    resnet.load_state_dict({name: imagenet[_in_timm(name)] for name in resnet.state_dict()})

    def losses(images, truths):
        inputs = []
        for image, truth in zip(images, truths, strict=True):
            instances = Instances(
                image.shape[1:],
                gt_boxes=Boxes(truth["boxes"]),
                gt_classes=truth["labels"] - 1,
                gt_masks=BitMasks(truth["masks"]),
            )
            inputs.append({"image": image.flip(0) if bgr else image, "instances": instances})
        return model(inputs)

    with EventStorage():
        fit(model, losses)
    return model


def _in_timm(name):
    name = re.sub(r"^res(\d)", lambda match: f"layer{int(match[1]) - 1}", name)
    name = re.sub(r"conv(\d)\.norm", r"bn\1", name.removeprefix("stem."))
    return name.replace("shortcut.norm", "downsample.1").replace("shortcut", "downsample.0")
