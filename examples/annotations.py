"""Readers for the annotation files of NExT-QA, ActivityNet Captions, VQA v2, MSR-VTT and VATEX."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vidgraph.manifests.errors import ManifestError
from vidgraph.manifests.formats.reading import read_table, text_in
from vidgraph.manifests.formats.table import column_key


class AnnotationError(ValueError):
    """Annotations cannot be read, or do not fit the store. The message names the cause."""


@dataclass(frozen=True)
class Row:
    """One training or test example."""

    video: str
    text: str  # a question, a caption, a paragraph or a sentence to translate
    targets: tuple[str, ...] = ()  # the right choice, the ten VQA answers or the translation
    choices: tuple[str, ...] = ()


Reader = Callable[[Sequence[Path]], list[Row]]


@contextmanager
def _reading(path: Path, layout: str) -> Iterator[None]:
    try:
        yield
    except ManifestError as error:
        raise AnnotationError(str(error)) from error
    except KeyError as error:
        raise AnnotationError(f"{path} is not in {layout}'s layout: no field {error}") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise AnnotationError(f"{path} cannot be read as {layout}: {error}") from error


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _table(path: Path, *names: str) -> Iterator[list[str]]:
    """The cells of these columns, from a table that is read as a manifest would be."""
    table = read_table(str(path), text_in(str(path)), [column_key(name) for name in names])
    places = {column_key(column): place for place, column in enumerate(table.columns)}
    if lacking := [name for name in names if column_key(name) not in places]:
        raise KeyError(lacking[0])
    for number, cells in table.rows([places[column_key(name)] for name in names]):
        if "" in cells:
            raise ValueError(f"{table.unit} {number} has no {names[cells.index('')]}")
        yield list(cells)


def read_nextqa(paths: Sequence[Path]) -> list[Row]:
    """Columns `video`, `question`, `a0` to `a4` and `answer`, the right choice's number."""
    rows = []
    for path in paths:
        with _reading(path, "NExT-QA"):
            columns = "a0", "a1", "a2", "a3", "a4", "video", "question", "answer"
            for *choices, video, question, answer in _table(path, *columns):
                if answer not in set("01234"):
                    raise ValueError(f"the answer {answer!r} is not one of 0 to 4")
                rows.append(Row(video, question, (choices[int(answer)],), tuple(choices)))
    return rows


def read_activitynet(paths: Sequence[Path]) -> list[Row]:
    """`{id: {"timestamps", "sentences"}}`. A row is a video's sentences in order of their start."""
    rows = []
    for path in paths:
        with _reading(path, "ActivityNet Captions"):
            for video, record in _json(path).items():
                events = zip(record["timestamps"], record["sentences"], strict=True)
                ordered = sorted(events, key=lambda event: event[0][0])
                rows.append(Row(video, " ".join(sentence.strip() for _, sentence in ordered)))
    return rows


def read_vqa(paths: Sequence[Path]) -> list[Row]:
    """Questions files and annotations files, in any order. A question may be without answers."""
    questions: list[tuple[int, str, str]] = []
    answers: dict[int, tuple[str, ...]] = {}
    for path in paths:
        with _reading(path, "VQA v2"):
            content = _json(path)
            if "annotations" in content:
                for record in content["annotations"]:
                    answers[record["question_id"]] = tuple(a["answer"] for a in record["answers"])
            else:
                questions += [
                    (record["question_id"], str(record["image_id"]), record["question"])
                    for record in content["questions"]
                ]
    return [Row(image, text, answers.get(number, ())) for number, image, text in questions]


def read_msrvtt(paths: Sequence[Path]) -> list[Row]:
    """A CSV with `video_id` and `sentence`, or the `sentences` of a `videodatainfo.json`."""
    rows = []
    for path in paths:
        with _reading(path, "MSR-VTT"):
            if path.suffix.lower() == ".json":
                rows += [Row(r["video_id"], r["caption"]) for r in _json(path)["sentences"]]
            else:
                rows += [Row(video, text) for video, text in _table(path, "video_id", "sentence")]
    return rows


def read_vatex(paths: Sequence[Path]) -> list[Row]:
    """`[{"videoID", "enCap", "chCap"}]`. Only a video's last five captions are translations."""
    rows = []
    for path in paths:
        with _reading(path, "VATEX"):
            for record in _json(path):
                if not (isinstance(record["enCap"], list) and isinstance(record["chCap"], list)):
                    raise ValueError("enCap and chCap must be lists of captions")
                pairs = zip(record["enCap"][-5:], record["chCap"][-5:], strict=True)
                rows += [Row(record["videoID"], source, (target,)) for source, target in pairs]
    return rows
