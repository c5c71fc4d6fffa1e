"""The table that every benchmark prints."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    result: str


def main(run: Callable[[Path], Iterable[Row]]) -> None:
    """Print a benchmark's rows as Markdown, each as soon as it is measured."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, required=True, help="see docs/speed.md")
    data = parser.parse_args().data.resolve()
    print("| Work | Ours | Peer | Result |\n| --- | --- | --- | --- |", flush=True)
    for row in run(data):
        print(f"| {' | '.join(row)} |", flush=True)
