"""Files made from videos' sources, with a line for each in `metadata.jsonl`."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ...manifests.matching import Library
from ...pipeline.errors import VideoError
from ...pipeline.read_frames import open_stored
from ...pipeline.video.reader import Reader, Renumbered
from ...store.errors import StoreError
from ...store.exports.output import Output
from ...store.format.files import Url
from ...store.reader import Record
from .export import Exported

Line = dict[str, Any]


class Files:
    """One video's files, in a folder of its own."""

    def __init__(self, id: str, output: Output) -> None:
        self._id, self._output = id, output
        self._paths: list[Path] = []
        self.lines: list[Line] = []

    def add(self, name: str, line: Line) -> Path:
        """Where to write the file that `line` describes."""
        name = f"{self._output.name(self._id)}/{name}"
        self._paths.append(self._output.path(name))
        self.lines.append({"file_name": name, "id": self._id} | line)
        return self._paths[-1]

    def discard(self) -> None:
        self.lines.clear()
        while self._paths:
            self._paths.pop().unlink(missing_ok=True)


Make = Callable[[Reader, Files], None]


def write_files(
    work: Iterable[tuple[Record, Make]], output: Output, videos: Url | None, total: int | None
) -> Exported:
    """A video whose source cannot be read fails alone, and leaves no file."""
    library = Library(os.fspath(videos)) if videos else None
    done, failures = 0, {}
    with output.split_path("metadata", ".jsonl").open("w") as index:
        for record, make in tqdm(work, total=total, unit="video", disable=None, leave=False):
            files = Files(record.id, output)
            try:
                _make(record, library, make, files)
            except VideoError as error:
                files.discard()
                failures[record.id] = str(error)
            else:
                index.writelines(json.dumps(line) + "\n" for line in files.lines)
                done += 1
    if failures and not done:
        raise StoreError(
            f"no source could be read. {next(iter(failures.values()))}\n"
            "--videos DIR looks for sources that have moved, and leaves the store as it is."
        )
    return Exported(done, failures)


def _make(record: Record, library: Library | None, make: Make, files: Files) -> None:
    with open_stored(record, library) as reader:
        while True:
            with suppress(Renumbered):
                return make(reader, files)
            files.discard()
