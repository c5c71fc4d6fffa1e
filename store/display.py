"""Objects that a notebook shows as HTML, and whose names it completes."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    # Drawing a video takes a decoder, which lies above the store. So the package supplies this.
    _to_html: ClassVar[Callable[[Any], str]]
    _internal: ClassVar[tuple[str, ...]] = ()  # names that only the package's own code uses

    def _repr_html_(self) -> str:
        return Displayed._to_html(self)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in self._internal]
