"""The options that say how a list is read, and `--ids`, which takes any such list."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from ..manifests.columns.layout import Layout

Command = Callable[..., None]

_OPTIONS: dict[str, dict[str, Any]] = {
    "--id-column": {
        "metavar": "COLUMN",
        "help": "Of a list's ids: a header or a number from 1.",
    },
    "--start-column": {"metavar": "COLUMN", "help": "Of its segments' starts."},
    "--end-column": {"metavar": "COLUMN", "help": "Of their ends."},
    "--duration-column": {"metavar": "COLUMN", "help": "Of their lengths."},
    "--duration": {"type": float, "metavar": "SECONDS", "help": "The length of every segment."},
    "--time-unit": {"metavar": "UNIT", "help": "s, ms, us, min, frames, or a rate such as 30fps."},
    "--whole-files": {"is_flag": True, "help": "Use none of a list's times."},
}


def column_options(command: Command) -> Command:
    """The command gets their values from `given_columns`."""

    def remember(context: click.Context, option: click.Parameter, value: object) -> None:
        context.meta.setdefault("columns", {})[option.name] = value

    for name, details in reversed(_OPTIONS.items()):
        command = click.option(name, expose_value=False, callback=remember, **details)(command)
    return command


def given_columns() -> dict[str, Any]:
    return dict(click.get_current_context().meta["columns"])


def read_ids(file: str | None, *stores: str) -> list[str] | None:
    """The stores' ids for a list's rows, each once. A name that matches none is kept as it is."""
    from ..manifests.formats.reading import text_in
    from ..manifests.locations import absolute
    from ..names import segment_ending
    from ..store.matcher import Matcher
    from ..store.reader import Store

    if not file:
        return None
    location, matcher = absolute(file), Matcher(*map(Store, stores))
    text = text_in(location)  # once, as it may be a pipe
    if text is not None and not any(given_columns().values()):
        lines = [line for line in map(str.strip, text.splitlines()) if line]
        if all(line in matcher.sources for line in lines):  # An id may look like anything.
            return lines

    def is_video(cell: str) -> bool:
        try:
            return matcher.find(cell.replace("\\", "/")) is not None
        except ValueError:
            return True

    layout, ids = _layout(location, text, is_video), dict[str, None]()
    rows = ((name or key, start, end) for _, key, name, start, end, _ in layout.rows())
    for name, start, end in dict.fromkeys(rows):
        name = name if name in matcher.sources else name.replace("\\", "/")
        id = matcher.claim(name, (start, end), seconds=not layout.counts_frames)
        ids[id or name + segment_ending(start, end) * bool(start or end)] = None
    return list(ids)


def _layout(location: str, text: str | None, is_video: Callable[[str], bool]) -> Layout:
    """Times matter here only to tell segments apart, so those that are open are done without."""
    from ..manifests.columns.layout import Layout
    from ..manifests.columns.options import Columns
    from ..manifests.errors import ManifestError

    given = Columns(**given_columns())
    if given.states_times or given.time_unit:
        return Layout(location, text, given, is_video)
    with suppress(ManifestError):
        return Layout(location, text, given, is_video)
    return Layout(location, text, Columns(given.id_column, whole_files=True), is_video)
