"""The table that every benchmark prints, and its stopwatch."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    result: str


def seconds(fn: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    fn(*arguments)
    return time.perf_counter() - start


def main(run: Callable[[Path], Iterable[Row]]) -> None:
    """Print a benchmark's rows as Markdown, each as soon as it is measured."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path, required=True, help="see docs/speed.md")
    data = parser.parse_args().data.resolve()
    print("| Work | Ours | Peer | Result |\n| --- | --- | --- | --- |", flush=True)
    for row in run(data):
        print(f"| {' | '.join(row)} |", flush=True)


def run_all(package: str) -> None:
    """Run each benchmark of a package in a process of its own, so that none warms up another."""
    folder = Path(__file__).with_name(package.rpartition(".")[2])
    for file in sorted(folder.glob("[!_]*.py")):
        if "main(run)" in file.read_text():
            print(f"\n## {file.stem}\n", flush=True)
            subprocess.run(
                [sys.executable, "-m", f"{package}.{file.stem}", *sys.argv[1:]], check=True
            )
