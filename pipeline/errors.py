"""The errors that the pipeline raises for what the user must put right."""

from ..redaction import RedactedError, redact


class RecipeError(RedactedError, ValueError):
    """Settings are invalid, or disagree with those of the store."""


class VideoError(RedactedError, ValueError):
    """One video cannot be extracted. It fails alone, and the message is its recorded cause."""


def cause_of(error: BaseException) -> str:
    """How a video's failure is recorded: our own messages as they are, others with their type."""
    ours = type(error).__module__.partition(".")[0] == __name__.partition(".")[0]
    return redact(str(error) if ours else f"{type(error).__name__}: {error}")
