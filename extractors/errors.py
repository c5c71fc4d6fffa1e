"""The error that extractors raise for what the user must put right."""


class ModelError(ValueError):
    """A model, its weights or its device cannot be used. The message says what to do."""
