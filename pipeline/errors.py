"""The errors that the pipeline raises for what the user must put right."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from ..extractors.errors import ModelError
from ..redaction import RedactedError, redact


class RecipeError(RedactedError, ValueError):
    """Settings are invalid, or disagree with those of the store."""


class VideoError(RedactedError, ValueError):
    """One video cannot be extracted. It fails alone, and the message is its recorded cause."""


def cause_of(error: BaseException) -> str:
    """How a video's failure is recorded: our own messages as they are, others with their type."""
    ours = type(error).__module__.partition(".")[0] == __name__.partition(".")[0]
    return redact(str(error) if ours else f"{type(error).__name__}: {error}")


def about(stage: str, cause: str) -> ModelError:
    """An error of a stage's model. Extractors know no stage, so they write `weights`."""
    lines = re.sub(r"`(\w+)`", rf"{stage}.\1", cause).splitlines()
    return ModelError("\n".join(f"stage {stage}: {line}" for line in lines))


def unknown(word: object, valid: Collection[str]) -> str:
    """A sentence about a word that is none of these, with the nearest."""
    nearest = get_close_matches(str(word).lower(), valid, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return f"{str(word)!r} is unknown.{hint} Choices: {', '.join(sorted(valid)) or 'none'}."
