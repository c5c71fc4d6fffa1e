"""What a stage does when its device runs out of memory: take less, wait, and at last stop."""

import logging
import sys
import time

from ...extractors.errors import ModelError
from ...extractors.runtime.device import Device

log = logging.getLogger(__name__)

TRIAL = 8  # batches that must succeed before a larger one is tried; it doubles when that fails


class LastingShortage(ModelError):
    """The run stops. No video is at fault, so none fails."""


class Shortage:
    def __init__(self, stage: str, device: Device, deadline: float) -> None:
        self._stage, self._device, self._deadline = stage, device, deadline
        self.most = sys.maxsize  # items in a batch
        self._successes, self._trial, self._has_grown = 0, TRIAL, False
        self._waited = 0.0
        self._largest = -1  # bytes of a frame that has gone through

    def succeeded(self, count: int, size: int) -> None:
        self._waited, self._largest = 0.0, max(self._largest, size)
        self._successes += count == self.most
        if self._successes == self._trial:
            self.most, self._successes, self._has_grown = 2 * self.most, 0, True

    def may_retry(self, count: int, size: int) -> bool:
        """After a batch of `count` items of `size` bytes has failed: False if they are at fault."""
        if self.most == sys.maxsize:
            log.warning("%s ran out of memory, and takes smaller batches for a while", self._stage)
        if self._has_grown and not self._successes:
            self._trial = min(2 * self._trial, 32 * TRIAL)
        self.most, self._successes, self._has_grown = max(1, count // 2), 0, False
        self._device.release_memory()
        if count > 1:
            return True
        if self._waited < self._deadline:
            time.sleep(pause := min(max(0.1, self._waited), 5, self._deadline - self._waited))
            self._waited += pause
            return True
        self._waited = 0.0
        if 0 <= self._largest < size:
            return False
        raise LastingShortage(
            f"{self._stage} has had no memory for one frame on {self._device.torch} for "
            f"{self._deadline:g} s. What was finished is stored. End whatever else uses the "
            "device, or choose a smaller model or size, and run again"
        )
