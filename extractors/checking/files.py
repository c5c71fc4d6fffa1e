"""Which kind of checker a model is, and where its files are. Imports no torch."""

from ..embeddings.files import saved_image_text
from ..runtime.saved_models import SavedModel, described_model, saved_model

IMAGENET_CLASSES = 1000


def is_classifier(saved: SavedModel) -> bool:
    return saved.model_type == "vit"


def saved_checker(model: str) -> SavedModel:
    described = described_model(model, "`model`", may_be_open_clip=True)
    config = described.config
    if described.is_open_clip or config.keys() & {"text_config", "text_config_dict"}:
        return saved_image_text(model)
    if not (is_classifier(described) and len(config.get("id2label", ())) == IMAGENET_CLASSES):
        raise described.wrong_kind("a ViT that classifies ImageNet-1k, or a model like CLIP")
    return saved_model(model, "`model`")
