"""The names of a detector's classes: a user's own, and other spellings of COCO's."""

import re
from pathlib import Path

from ..errors import ModelError

BACKGROUND = "__background__"  # torchvision's class 0
_COCO_NAMES = {  # Pascal VOC's, which RT-DETR and D-FINE keep, and other common ones
    **{"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch"},
    **{"pottedplant": "potted plant", "diningtable": "dining table", "tvmonitor": "tv"},
    **{"television": "tv", "cellphone": "cell phone", "mobile phone": "cell phone"},
    **{"hair dryer": "hair drier", "doughnut": "donut", "man": "person", "woman": "person"},
}


def coco_name(label: str) -> str:
    """A label as COCO spells it, if COCO has it: "a photo of a Motorbike" gives "motorcycle"."""
    plain = re.sub(r"^(a photo of )?(an? |the )?", "", label.lower().replace("_", " ").strip(" ."))
    return _COCO_NAMES.get(plain, plain)


def labels_file(path: str) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ModelError(f"{file}: no such file of class names")
    return file


def names_in(given: list[str] | str) -> list[str]:
    """Names, or those of a file with one a line."""
    if isinstance(given, list):
        return given
    try:
        text = labels_file(given).read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ModelError(f"{given} is not UTF-8 text") from None
    return [line.strip() for line in text.splitlines() if line.strip()]


def renamed(own: list[str], given: list[str] | str) -> list[str]:
    """`given` in place of `own`. It may omit the background."""
    origin, given = given if isinstance(given, str) else "objects.labels", names_in(given)
    first = own[:1] if own[0] == BACKGROUND else []
    if len(given) == len(own) and (not first or "background" in given[0].lower()):
        return given
    if len(given) != len(own) - len(first):
        raise ModelError(
            f"{origin} has {len(given)} names, but the detector has {len(own) - len(first)} classes"
            + (" besides the background" if first else "")
        )
    return first + given
