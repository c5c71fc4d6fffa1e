"""What the stages of one worker share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..extractors.runtime.device import Device

Vocabulary = Mapping[str, list[str]]  # "labels" and "predicates", as the store has them


class Runtime:
    """It imports torch only when a device is asked for, and `close` undoes what that set."""

    def __init__(
        self, vocabulary: Vocabulary, device: str | None = None, optimize: bool = True
    ) -> None:
        self.vocabulary, self._device, self._optimize = vocabulary, device, optimize
        self._loaded: dict[Hashable, Any] = {}
        self._undo = ExitStack()

    def device(self, precision: str) -> Device:
        def choose() -> Device:
            from ..extractors.runtime.device import Device
            from ..extractors.runtime.process import configured_for

            device = Device.choose(self._device, precision, self._optimize)
            self._undo.enter_context(configured_for(device))
            return device

        return self.shared(("device", precision), choose)

    def shared[T](self, key: Hashable, load: Callable[[], T]) -> T:
        """Load a network once, however many stages ask for it."""
        if key not in self._loaded:
            self._loaded[key] = load()
        return self._loaded[key]

    def close(self) -> None:
        self._loaded.clear()
        self._undo.close()
