"""The errors that the store raises for what the user must put right."""

from ..redaction import RedactedError


class StoreError(RedactedError):
    """A store cannot be opened, read or written. The message names the place and the cause."""


class DamageError(StoreError):
    """A committed file is missing, cut or altered, as opposed to out of reach for now."""

    def __init__(self, place: str, fault: str) -> None:
        self.args = place, fault
        self.cause = f"{place} {fault}"

    def __str__(self) -> str:
        return f"{self.cause}. Run `vidgraph verify --repair` on the store, then extract again."


class ChangedError(StoreError):
    """What a reader was reading has been extracted again, and its old version deleted."""


class OvertakenError(StoreError):
    """Another run has given other settings to a stage that this one writes."""


class OutageError(StoreError):
    """The store is out of reach, in a way that may pass."""
