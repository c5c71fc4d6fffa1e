"""A user's names for a detector's classes."""

from pathlib import Path

from ..errors import ModelError

BACKGROUND = "__background__"  # torchvision's class 0


def labels_file(path: str) -> Path:
    file = Path(path).expanduser()
    if not file.is_file():
        raise ModelError(f"{file}: no such file of class names")
    return file


def renamed(own: list[str], given: list[str] | str) -> list[str]:
    """`given` in place of `own`: names, or a file with one a line. It may omit the background."""
    origin = "objects.labels"
    if isinstance(given, str):
        origin = given
        try:
            text = labels_file(given).read_text(encoding="utf-8-sig")
        except UnicodeError:
            raise ModelError(f"{origin} is not UTF-8 text") from None
        given = [line.strip() for line in text.splitlines() if line.strip()]
    first = own[:1] if own[0] == BACKGROUND else []
    if len(given) == len(own) and (not first or "background" in given[0].lower()):
        return given
    if len(given) != len(own) - len(first):
        raise ModelError(
            f"{origin} has {len(given)} names, but the detector has {len(own) - len(first)} classes"
            + (" besides the background" if first else "")
        )
    return first + given
