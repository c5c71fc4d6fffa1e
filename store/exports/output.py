"""The folder of an export. Files appear in it only once all of them are whole."""

# os.path on strings is several times faster than Path over a million files.
# ruff: noqa: PTH103, PTH105

import json
import os
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Self

from ..errors import StoreError
from ..format.files import TEMPORARY, Url
from ..format.spec import StageSpec
from ..reader import Store
from .names import file_name

_LEDGER = ".vidgraph-export-"  # + format: what was exported, then each file that we wrote
_OPTIONS = "_options"  # in the ledger's first line, beside a digest of each stage


class Unfit(Exception):
    """A video does not have what a format needs. `export` adds the recipe that would."""


def _identity(spec: StageSpec) -> bytes:
    revision = [spec.revision] * (spec.revision > 1)
    return json.dumps([spec.settings, spec.weights, *revision], sort_keys=True).encode()


def _option(name: str, value: object) -> str:
    values = sorted(map(str, value)) if isinstance(value, list | tuple | set) else [str(value)]
    return " ".join(f"--{name.replace('_', '-')} {shlex.quote(each)}" for each in values)


class Output:
    """Writers fill a hidden draft folder, whose files move into place on a clean exit."""

    def __init__(
        self,
        out: Url,
        format: str,
        split: str | None,
        store: Store,
        ids: list[str],
        options: Mapping[str, object],
    ) -> None:
        if "://" in os.fspath(out):
            raise StoreError(f"{out}: exports go to a local folder; copy it from there")
        self.store, self.split, self.ids = store, split, ids
        self._folder = Path(out).expanduser()
        self._draft = self._folder / f"{TEMPORARY}{format}-{split or ''}"
        self._ledger = self._folder / f"{_LEDGER}{format}"
        self._parents: set[str] = set()
        self._renamed: dict[str, object] = {}
        self._stages = {name: blake2b(_identity(s)).hexdigest() for name, s in store.stages.items()}
        self._options = " ".join(map(_option, options, options.values()))

    def path(self, name: str) -> Path:
        """Where to write the file that will be called `name`."""
        path = f"{self._draft}/{name}"
        self._make_parent(path)
        if os.path.lexists(path):  # `A` and `a`, on a disk that ignores case
            raise StoreError(f"two videos would be written to {self._folder / name}")
        return Path(path)

    def _make_parent(self, path: str) -> None:
        if (parent := path.rpartition("/")[0]) not in self._parents:
            os.makedirs(parent, exist_ok=True)
            self._parents.add(parent)

    def split_path(self, stem: str, extension: str) -> Path:
        """As `path`, for a file that holds many videos."""
        return self.path(f"{stem}_{self.split}{extension}" if self.split else stem + extension)

    def alias[T](self, id: str, name: T) -> T:
        """Note that a video goes by `name`, for the map that is written beside the export."""
        if str(name) != id:
            self._renamed[id] = name
        return name

    def name(self, id: str) -> str:
        return self.alias(id, file_name(id))

    def __enter__(self) -> Self:
        self._created = not self._folder.exists()
        try:
            self._check_folder()
            shutil.rmtree(self._draft, ignore_errors=True)  # Left by a run that was killed.
            self._draft.mkdir(parents=True)
        except OSError as error:
            raise self._explain(error) from error
        return self

    def __exit__(self, _: object, failure: BaseException | None, __: object) -> None:
        try:
            if isinstance(failure, OSError):
                raise failure
            if failure is None:
                self._publish()
        except OSError as error:
            raise self._explain(error) from error
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)
            if self._created:
                with suppress(OSError):  # It goes only if it is empty.
                    self._folder.rmdir()

    def _explain(self, error: OSError) -> StoreError:
        return StoreError(f"cannot export to {self._folder}: {error.strerror or error}")

    def _check_folder(self) -> None:
        if self._ledger.exists():
            with self._ledger.open() as ledger:
                before = json.loads(ledger.readline())
            if (options := before.get(_OPTIONS, "")) != self._options:
                raise StoreError(
                    f"{self._folder} holds an export made with {options or 'no option'}, which "
                    "this one would overwrite: choose another folder"
                )
            if any(self._stages.get(name, digest) != digest for name, digest in before.items()):
                raise StoreError(
                    f"{self._folder} holds an export made with other settings or weights, which "
                    "must not be mixed with this one: choose another folder"
                )
        elif not self._created and not any(self._folder.glob(f"{_LEDGER}*")):
            for path in self._folder.iterdir():
                if not path.name.startswith(TEMPORARY):
                    raise StoreError(
                        f"{self._folder} holds {path.name} and is not a vidgraph export: "
                        "choose a new or empty folder"
                    )

    def _drafted(self) -> list[str]:
        skip, found = len(str(self._draft)) + 1, os.walk(self._draft)
        return [f"{parent}/{name}"[skip:] for parent, _, names in found for name in names]

    def _publish(self) -> None:
        if self._renamed:
            self.split_path("ids", ".json").write_text(json.dumps(self._renamed, indent=1))
        lines = self._ledger.read_text().splitlines() if self._ledger.exists() else []
        ours, drafted = set(lines), self._drafted()
        new = [name for name in drafted if json.dumps(name) not in ours]
        for name in new:
            if os.path.lexists(f"{self._folder}/{name}"):
                raise StoreError(
                    f"{self._folder / name} was not written by this export: move it, or choose "
                    "another folder"
                )
        with self._ledger.open("a") as ledger:
            if not lines:
                print(json.dumps(self._stages | {_OPTIONS: self._options}), file=ledger)
            ledger.writelines(f"{json.dumps(name)}\n" for name in new)
        for name in drafted:
            self._make_parent(path := f"{self._folder}/{name}")
            os.replace(f"{self._draft}/{name}", path)
