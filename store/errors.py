"""The errors that the store raises for what the user must put right."""

import difflib
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..names import Names
from ..redaction import RedactedError

_COMPARED = 5000  # names on either side of a missing one, in sorted order


class StoreError(RedactedError):
    """A store cannot be opened, read or written. The message names the place and the cause."""


class NotFoundError(KeyError):
    """A missing id or array. Near ones among the sorted `known` are sought only if it is shown."""

    def __init__(self, message: str, name: str, known: Callable[[], list[str]]) -> None:
        super().__init__(message)
        self._name, self._known = name, known

    def __str__(self) -> str:
        name, known, near = self._name, self._known(), []
        with suppress(ValueError):  # Several fit equally.
            near = list(filter(None, [Names(known).find(name)]))
        middle = bisect(known, name)
        around = known[max(0, middle - _COMPARED) : middle + _COMPARED]
        lower = {each.lower(): each for each in around}
        near = near or [each for each in around if each.startswith(f"{name}/")][:3]
        near = near or [lower[each] for each in difflib.get_close_matches(name.lower(), lower)]
        return self.args[0] + f". Did you mean {' or '.join(map(repr, near))}?" * bool(near)

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyError, (str(self),)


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
