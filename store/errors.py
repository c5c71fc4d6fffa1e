"""The error that the store raises for what the user must put right."""


class StoreError(Exception):
    """A store cannot be opened, read or written. The message names the place and the cause."""
