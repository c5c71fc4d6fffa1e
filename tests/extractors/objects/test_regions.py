import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn.functional import cosine_similarity
from torchvision.ops import roi_align
from torchvision.transforms import functional as F

from support.networks import published
from support.shapes import shape_frames
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.objects.regions import RegionNetwork
from vidgraph.extractors.runtime.device import Device


@pytest.mark.parametrize(
    ("model", "width"),
    [("resnet50.a1_in1k", 2048), pytest.param("vgg16.tv_in1k", 4096, marks=pytest.mark.slow)],
)
@torch.inference_mode()
def test_regions_equal_stock_roi_align(model, width):
    published(model)
    pixels, ((_, boxes, _),) = shape_frames(1, (96, 64))
    boxes = torch.from_numpy(boxes)
    network = timm.create_model(model, pretrained=True).eval()
    image = F.to_tensor(Image.fromarray(pixels[0]).resize((192, 128), Image.Resampling.BILINEAR))
    image = F.normalize(image, network.default_cfg["mean"], network.default_cfg["std"])[None]
    if width == 4096:
        crops = roi_align(network.features[:-1](image), [boxes * 2], 7, 1 / 16, aligned=True)
        stock = network.pre_logits(crops).flatten(1)
    else:
        last = network.forward_features(image)
        stock = roi_align(last, [boxes * 2], 1, 1 / 32, aligned=True).flatten(1)
    for precision in ("float32", "auto"):
        regions = RegionNetwork(model, None, 128, Device.choose("cpu", precision))
        (ours,) = regions(torch.from_numpy(pixels), boxes[None]).float()
        assert ours.shape == (len(boxes), width)
        assert cosine_similarity(ours, stock).min() > (0.9999 if precision == "float32" else 0.99)


def test_a_network_without_a_map_is_refused(tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), weights := tmp_path / "vit.safetensors")
    with pytest.raises(ModelError, match="use a ResNet or a VGG"):
        RegionNetwork("test_vit", str(weights), 128, Device.choose("cpu", "auto"))
