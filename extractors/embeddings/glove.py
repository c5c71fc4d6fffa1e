"""GloVe vectors (Pennington, Socher and Manning, 2014) for labels of one or several words."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError
from ..objects.labels import BACKGROUND

NO_CLASS = (BACKGROUND, "N/A")  # places in a label list that no box ever has


def label_vectors(path: Path, labels: Sequence[str]) -> tuple[NDArray[np.float32], list[str]]:
    """(len(labels), D) means of each label's words, and the words that the file lacks.

    Those are left out of the mean, and a label with no other word gets zeros. A hyphenated word
    that the file lacks counts as its parts.
    """
    phrases = [
        [] if name in NO_CLASS else re.findall(r"[^\s_,/()]+", name.lower()) for name in labels
    ]
    wanted = {part for words in phrases for word in words for part in [word, *word.split("-")]}
    known, width = read_vectors(path, wanted)
    vectors, missing = np.zeros((len(labels), width), np.float32), set()
    for vector, words in zip(vectors, phrases, strict=True):
        words = [part for w in words for part in ([w] if w in known else w.split("-")) if part]
        missing |= set(words) - known.keys()
        if found := [known[word] for word in words if word in known]:
            vector[:] = np.mean(found, axis=0)
    return vectors, sorted(missing)


def read_vectors(path: Path, words: Collection[str]) -> tuple[dict[str, NDArray[np.float32]], int]:
    """The vectors of those words that a text file has, and their length. It may be .gz or .zip."""
    try:
        with _lines(path) as lines:
            return _parse(lines, words)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ModelError(f"{path} is not a GloVe text file: {error}") from None


def _parse(
    lines: Iterable[str], words: Collection[str]
) -> tuple[dict[str, NDArray[np.float32]], int]:
    known, width = {}, 0
    for number, line in enumerate(lines, 1):
        if line.isspace() or (number == 1 and re.fullmatch(r"\d+ \d+\s*", line)):
            continue  # word2vec's text format starts with its row and column counts
        if width and line.split(None, 1)[0] not in words:
            continue
        word, *values = line.split()
        width = width or len(values)
        if len(values) < max(width, 1):
            raise ValueError(f"line {number} has only {len(values)} numbers")
        if len(values) == width:  # if there are more, the word has spaces: glove.840B has a few
            vector = np.array(values, np.float32)
            if not np.isfinite(vector).all():
                raise ValueError(f"line {number} has a value that is not finite")
            known[word] = vector
    if not width:
        raise ValueError("it is empty")
    return known, width


@contextmanager
def _lines(path: Path) -> Iterator[Iterable[str]]:
    if path.suffix != ".zip":
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig"
        ) as file:
            yield file
        return
    with zipfile.ZipFile(path) as archive:  # Stanford's archives hold several sizes
        names = [name for name in archive.namelist() if name.endswith("300d.txt")]
        if not names:
            raise ValueError("it holds no file whose name ends in 300d.txt")
        with archive.open(names[0]) as member:
            yield io.TextIOWrapper(member, encoding="utf-8-sig")
