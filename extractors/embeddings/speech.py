"""Utterances with their times: Silero finds the speech, and Whisper transcribes only that.

Given silence or music, Whisper makes up text. Where Silero is in doubt, Whisper must be sure.
"""

import re
import zlib
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor, LogitsProcessorList
from transformers.modeling_outputs import BaseModelOutput
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from ..errors import ModelError
from ..optimize.fallback import fastest
from ..optimize.tuning import tune_sequence_model
from ..runtime.device import Device
from ..runtime.transformers_models import load_model, load_part, quietly
from .files import saved_whisper
from .voice import RATE, STEP, VoiceDetector

WINDOW = 30.0  # seconds that Whisper takes at once
ON, OFF = 0.5, 0.35  # speech starts above the first probability, and lasts down to the second
LEAST_SPEECH, LEAST_PAUSE, MARGIN = 0.15, 0.3, 0.2  # seconds
WINDOWS_AT_ONCE = 8
MOST_COMPRESSION = 2.4  # of a text that is not stuck in a loop, as in OpenAI's decoder
TOKENS_A_SECOND = 20  # more than any speaker's, in any script
DOUBTFUL, SURE = 0.8, -0.6  # Silero's mean probability, and Whisper's mean log-probability
_ANNOTATION = re.compile(r"\[[^\]]*\]|\([^)]*\)|\*[^*]*\*|[♪♫]+")

Spans = NDArray[np.float64]  # (n, 2) seconds, in order


class Utterance(NamedTuple):
    text: str
    start: float
    end: float


def speech_spans(probabilities: NDArray[np.float32]) -> Spans:
    """The stretches of speech, from a probability for every STEP samples."""
    edges = np.flatnonzero(np.diff(np.r_[False, probabilities >= OFF, False])).reshape(-1, 2)
    spans: list[list[float]] = []
    for first, stop in (run for run in edges if probabilities[slice(*run)].max() >= ON):
        start, end = first * STEP / RATE, stop * STEP / RATE
        if spans and start - spans[-1][1] < LEAST_PAUSE and end - spans[-1][0] < WINDOW / 2:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    found = []
    while spans:
        start, end = spans.pop()
        if end - start > WINDOW - 2 * MARGIN:  # cut where it is least like speech
            first, stop = (round((start + (end - start) * k / 4) * RATE / STEP) for k in (1, 3))
            cut = (first + int(probabilities[first:stop].argmin())) * STEP / RATE
            spans += [[start, cut], [cut, end]]
        elif end - start >= LEAST_SPEECH:
            found.append([start, end])
    return np.array(found[::-1]).reshape(-1, 2)


def windows_of(spans: Spans) -> list[Spans]:
    """Runs of spans that each fit one window, cut at the longest pause of its second half."""
    windows = []
    while len(spans):
        count = int(np.searchsorted(spans[:, 1], spans[0, 0] + WINDOW - 2 * MARGIN, "right"))
        if count < len(spans):
            pauses = spans[1 : count + 1, 0] - spans[:count, 1]
            count = 1 + int(
                np.argmax(
                    pauses + WINDOW * (spans[1 : count + 1, 0] > spans[0, 0] + WINDOW * 2 / 3)
                )
            )
        windows.append(spans[:count])
        spans = spans[count:]
    return windows


def fitted(start: float, end: float, spans: Spans) -> tuple[float, float] | None:
    """Whisper's rough times, moved onto the speech that they cover. None if they cover none."""
    shared = np.minimum(spans[:, 1], end) - np.maximum(spans[:, 0], start)
    if shared.max() <= 0:
        return None
    enough = np.minimum(np.minimum(0.6, np.diff(spans)[:, 0] / 2), shared.max())
    first, last = spans[shared >= enough].ravel()[[0, -1]].tolist()
    return first if start - first < 0.6 else start, last if last - end < 0.6 else end


class _Segment(NamedTuple):
    text: str
    start: float  # seconds in its window
    end: float
    confidence: float  # the mean log-probability of its tokens


class _Watch:
    """Notes how likely each chosen token is, and ends a text that is too long for its sound."""

    def __init__(self, budgets: Tensor, end: int) -> None:
        self._budgets, self._end = budgets, end
        self.chances: list[Tensor] = []

    def __call__(self, tokens: Tensor, scores: Tensor) -> Tensor:
        self.chances.append(scores.amax(1) - scores.logsumexp(1))
        scores[:, self._end] += 1e4 * (self._budgets < len(self.chances))
        return scores


def _is_stuck(segments: list[_Segment]) -> bool:
    said = " ".join(segment.text for segment in segments).encode()
    return len(said) > MOST_COMPRESSION * len(zlib.compress(said))


class Transcriber:
    def __init__(self, model: str, language: str | None, device: Device) -> None:
        saved = saved_whisper(model)
        stock = load_model(AutoModelForSpeechSeq2Seq, saved)
        self._processor, self._device = load_part(AutoProcessor, saved), device
        self._languages: dict[str, int] = getattr(stock.generation_config, "lang_to_id", None) or {}
        self._language = (
            language and f"<|{TO_LANGUAGE_CODE.get(language.lower(), language.lower())}|>"
        )
        if self._language not in (None, *(self._languages or ["<|en|>"])):
            known = ", ".join(sorted(code[2:-2] for code in self._languages)) or "en"
            raise ModelError(f"{model} does not know the language {language!r}; it has {known}")
        self._detector = VoiceDetector()
        sweep = torch.sin(torch.linspace(0, 300, 3 * RATE) ** 2 / 10)

        def probe(built: Any) -> list[Tensor]:
            encoded = self._encode(built, [sweep])
            return [encoded, self._first_logits(built, encoded)]

        self._model: Any = fastest(
            model, device, lambda each: tune_sequence_model(deepcopy(stock), each), probe
        )

    def __call__(self, sound: Tensor) -> list[Utterance]:
        """For (samples,) float32 at 16 kHz. Times are seconds from its start."""
        sound = sound.cpu()
        if len(sound) < LEAST_SPEECH * RATE or not sound.any():
            return []
        chances = self._detector(sound).numpy()
        windows, found = windows_of(speech_spans(chances)), []
        for first in range(0, len(windows), WINDOWS_AT_ONCE):
            found += self._transcribe(sound, chances, windows[first : first + WINDOWS_AT_ONCE])
        return [each._replace(end=min(each.end, len(sound) / RATE)) for each in found]

    def _encode(self, model: Any, sounds: list[Tensor]) -> Tensor:
        given = [sound.numpy() for sound in sounds]
        mels = self._processor.feature_extractor(given, sampling_rate=RATE, return_tensors="pt")
        inputs = mels["input_features"].to(self._device.torch, model.dtype)
        return self._device.map(lambda part: model.get_encoder()(part).last_hidden_state, inputs)

    def _first_logits(self, model: Any, encoded: Tensor) -> Tensor:
        start = torch.full((len(encoded), 1), model.generation_config.decoder_start_token_id)
        outputs = model(encoder_outputs=(encoded,), decoder_input_ids=start.to(encoded.device))
        return outputs.logits[:, -1].float()

    def _languages_of(self, encoded: Tensor) -> list[str]:
        """Each window's own where it is clear, as speakers may switch; else the commonest."""
        logits = self._first_logits(self._model, encoded)[:, list(self._languages.values())]
        shares = logits.softmax(-1)
        best = shares.argmax(-1).where(shares.amax(-1) > 0.8, shares.sum(0).argmax())
        return [list(self._languages)[each] for each in best.tolist()]

    def _transcribe(
        self, sound: Tensor, chances: NDArray[np.float32], windows: list[Spans]
    ) -> list[Utterance]:
        def is_doubtful(start: float, end: float) -> bool:
            own = chances[int(start * RATE / STEP) : int(end * RATE / STEP) + 1]
            return bool(own[own >= OFF].sum() <= DOUBTFUL * (own >= OFF).sum())

        starts = [max(0.0, spans[0, 0] - MARGIN) for spans in windows]
        ends = [spans[-1, 1] + MARGIN for spans in windows]
        parts = [sound[int(a * RATE) : int(b * RATE)] for a, b in zip(starts, ends, strict=True)]
        encoded = self._encode(self._model, parts)
        languages = [self._language] * len(parts)
        if self._languages and not self._language:
            languages = [*self._languages_of(encoded)]
        found, rests = [], []
        for row, segments in enumerate(self._decode(encoded, languages, windows)):
            if _is_stuck(segments):
                if is_doubtful(starts[row], ends[row]):
                    continue
                alone = encoded[[row]], [languages[row]], [windows[row]]
                [segments] = self._decode(*alone, no_repeat_ngram_size=4)
            if segments and not segments[-1].text:
                rest = windows[row].clip(starts[row] + segments[-1].start)
                if segments[-1].start > 1 and len(rest := rest[np.diff(rest)[:, 0] > 2 * MARGIN]):
                    rests.append(rest)
            for text, start, end, confidence in segments:
                text = " ".join(_ANNOTATION.sub(" ", text).split())
                times = fitted(starts[row] + start, starts[row] + end, windows[row])
                is_sure = times and (confidence >= SURE or not is_doubtful(*times))
                if times and is_sure and any(map(str.isalnum, text)):
                    found.append(Utterance(text, *map(float, times)))
        found += self._transcribe(sound, chances, rests) if rests else []
        return sorted(found, key=lambda utterance: utterance.start)

    def _decode(
        self, encoded: Tensor, languages: list[Any], windows: list[Spans], **options: Any
    ) -> list[list[_Segment]]:
        if self._languages:
            options |= {"language": languages, "task": "transcribe"}
        budgets = [TOKENS_A_SECOND * (1 + np.diff(spans).sum()) for spans in windows]
        end = self._processor.tokenizer.eos_token_id
        watch: Any = _Watch(torch.tensor(budgets, dtype=torch.int, device=encoded.device), end)
        with quietly():
            tokens = self._model.generate(
                encoder_outputs=BaseModelOutput(encoded),
                logits_processor=LogitsProcessorList([watch]),
                return_timestamps=True,
                force_unique_generate_call=True,
                **options,
            )
            chances = torch.stack(watch.chances, 1)
            rows = zip(tokens[:, -chances.shape[1] :].tolist(), chances.tolist(), strict=True)
            return [self._segments(*row) for row in rows]

    def _segments(self, tokens: list[int], chances: list[float]) -> list[_Segment]:
        """Text between timestamps, which are tokens for each 20 ms. The last may be missing.

        Where speech comes near a window's end, Whisper may open a segment and leave it to the next
        window. That one comes last, with no text.
        """
        zero = self._model.generation_config.no_timestamps_token_id + 1
        tokenizer, segments, start, places = self._processor.tokenizer, [], 0.0, list[int]()
        for place, token in enumerate([*tokens, zero + int(WINDOW * 50)]):
            if token < tokenizer.eos_token_id:
                places.append(place)
            elif token >= zero:
                time = (token - zero) / 50
                if text := tokenizer.decode([tokens[each] for each in places]).strip():
                    confidence = sum(chances[each] for each in places) / len(places)
                    segments.append(_Segment(text, start, time, confidence))
                start, places = time, []
        said = [token for token in tokens if token != tokenizer.eos_token_id]
        if len(said) > 2 and min(said[-2:]) >= zero:
            segments.append(_Segment("", (said[-1] - zero) / 50, WINDOW, 0))
        return segments
