"""The error that the store raises for what the user must put right."""


class StoreError(Exception):
    """A store cannot be opened, read or written. The message names the place and the cause."""


class DamageError(StoreError):
    """A committed file is missing, cut or altered, as opposed to out of reach for now."""

    def __init__(self, place: str, fault: str) -> None:
        super().__init__(place, fault)
        self.cause = f"{place} {fault}"

    def __str__(self) -> str:
        return f"{self.cause}. Run `vidgraph verify` on the store, then extract again to repair it."


class ChangedError(StoreError):
    """What a reader was reading has been extracted again, and its old version deleted."""
