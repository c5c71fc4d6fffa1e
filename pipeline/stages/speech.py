"""What is said in a video, an utterance a row."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...extractors.embeddings.files import saved_whisper
from ..settings import Settings
from ..stage import Arrays, AudioStage

if TYPE_CHECKING:
    from torch import Tensor


class SpeechSettings(Settings):
    model: str = "openai/whisper-base"
    language: str | None = None  # a code or an English name; unset: detected


class SpeechStage(AudioStage):
    Settings = SpeechSettings
    settings: SpeechSettings
    axes = {"*": ("utterance",)}
    seconds, times = 240, ("start", "end")
    repeatable = True

    def files(self) -> dict[str, Path]:
        return saved_whisper(self.settings.model).files()

    def setup(self) -> None:
        from ...extractors.embeddings.speech import Transcriber

        device = self.runtime.device(self.precision)
        self._transcribe = Transcriber(self.settings.model, self.settings.language, device)

    def compute(self, sound: Tensor) -> Arrays:
        utterances = self._transcribe(sound)
        start, end = np.array([each[1:] for each in utterances]).reshape(-1, 2).T
        return {
            "text": np.array([each.text for each in utterances], "T"),
            "start": start,
            "end": end,
        }
