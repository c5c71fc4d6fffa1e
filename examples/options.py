"""The command line that the five models share."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vidgraph.store.errors import StoreError

from .annotations import AnnotationError

Scores = dict[str, float]


@dataclass(frozen=True)
class Options:
    store: str
    train: list[Path]
    test: list[Path]
    output: Path
    steps: int = 20_000
    batch_size: int = 64
    learning_rate: float = 1e-4
    width: int = 512
    text_encoder: str = "bert-base-uncased"
    device: str = "cpu"
    workers: int = 0
    seed: int = 0
    load: Path | None = None
    skip_missing: bool = False
    shuffle_videos: bool = False


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("store")
    result.add_argument("--train", nargs="+", type=Path, default=[], metavar="FILE")
    result.add_argument("--test", nargs="+", type=Path, required=True, metavar="FILE")
    result.add_argument("-o", "--output", type=Path, required=True, help="a new or empty folder")
    result.add_argument(
        "--load", type=Path, help="an earlier output to start from; without --train, only evaluate"
    )
    result.add_argument(
        "--skip-missing", action="store_true", help="leave out videos that the store lacks"
    )
    result.add_argument(
        "--shuffle-videos",
        action="store_true",
        help="a control: train with each video's features swapped for those of another",
    )
    for name in [
        "steps",
        "batch_size",
        "learning_rate",
        "width",
        "text_encoder",
        "device",
        "workers",
        "seed",
    ]:
        default = getattr(Options, name)
        flag = "--" + name.replace("_", "-")
        result.add_argument(flag, type=type(default), default=default, help="default %(default)s")
    return result


def main(run: Callable[..., Scores], command: argparse.ArgumentParser) -> None:
    """Call `run` with the shared options, and with any that the model added as keywords."""
    given = vars(command.parse_args())
    options = Options(**{name: given.pop(name) for name in Options.__dataclass_fields__})
    if not options.train and not options.load:
        command.error("give --train, --load or both")
    if options.width < 8 or options.width % 8:
        command.error("--width must be a multiple of 8, the number of attention heads")
    if min(options.steps, options.batch_size) < 1:
        command.error("--steps and --batch-size must be at least 1")
    if options.output.is_file() or any(options.output.glob("*")):
        command.error(f"{options.output} is not an empty folder, and may hold a trained model")
    try:
        print(json.dumps(run(options, **given), indent=2))
    except (AnnotationError, StoreError, OSError) as error:
        command.exit(2, f"error: {error}\n")
