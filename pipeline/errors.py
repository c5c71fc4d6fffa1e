"""The errors that the pipeline raises for what the user must put right."""


class RecipeError(ValueError):
    """Settings are invalid, or disagree with those of the store."""


class VideoError(ValueError):
    """One video cannot be extracted. It fails alone, and the message is its recorded cause."""
