"""Draw the world, extract it with each paper's recipe, and train each model beside its controls."""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch
import transformers

import vidgraph
from vidgraph.extractors.runtime.cores import usable_cores

from . import lean, ovp, skill_concept, vgt, vret
from .options import Options, Scores
from .world import corpora
from .world.detector import shapes_detector
from .world.shapes import KINDS
from .world.stand_ins import write_glove, write_s3d

TEXT_ENCODER = "google/bert_uncased_L-2_H-128_A-2"
RESNET = "resnet18.a1_in1k"

Run = Callable[[Options], Scores]
CORPORA = {"clips": corpora.clips, "stories": corpora.stories, "stills": corpora.stills}
SIZES = {"clips": (400, 100), "stories": (400, 100), "stills": (800, 200)}  # training, test


@dataclass(frozen=True)
class Experiment:
    run: Run
    corpus: str
    annotations: list[str]  # with {} for the split
    steps: int
    batch_size: int = 32
    controls: dict[str, Run] = field(default_factory=dict)  # besides shuffled videos


EXPERIMENTS = {
    "vgt": Experiment(
        partial(vgt.run, regions=3),
        "clips",
        ["nextqa_{}.csv"],
        steps=1200,
        controls={"unlinked": partial(vgt.run, regions=3, unlinked=True)},
    ),
    "ovp": Experiment(ovp.run, "stories", ["activitynet_{}.json"], steps=300),
    "skill-concept": Experiment(
        partial(skill_concept.run, layers=2),
        "stills",
        ["vqa_{}_questions.json", "vqa_{}_annotations.json"],
        steps=800,
    ),
    "lean": Experiment(lean.run, "stories", ["msrvtt_{}.csv"], steps=800, batch_size=12),
    "vret": Experiment(vret.run, "clips", ["vatex_{}.json"], steps=800),
}


def overrides(networks: Path, detector: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """What each recipe needs changed to run quickly on the drawn world, with small networks."""
    networks.mkdir(parents=True, exist_ok=True)
    write_s3d(networks / "s3d.pth")
    write_glove(networks / "glove.txt", KINDS)
    appearance, keyframes = (
        {f"{stage}.model": RESNET, f"{stage}.size": 64, f"{stage}.squash": True}
        for stage in ("appearance", "keyframes")
    )
    objects = detector | {"objects.masks": False, "objects.features": None}
    motion = {"motion.weights": networks / "s3d.pth", "motion.size": 64}
    return {
        "vgt": appearance | objects | {"frames.count": 16, "objects.count": 5},
        "ovp": appearance | motion | keyframes | {"frames.step": 8},
        "skill-concept": objects,
        "lean": keyframes,
        "vret": objects | {"frames.count": 4, "vectors.file": networks / "glove.txt"},
    }


def make_corpus(world: Path, name: str, train: int, test: int) -> None:
    """Draw a corpus, unless an earlier run drew the same one."""
    media, done = world / name, world / f"{name}.{train}.{test}.done"
    if not done.exists():
        media.mkdir(parents=True, exist_ok=True)
        CORPORA[name](world, media, "train", range(train))
        CORPORA[name](world, media, "test", range(train, train + test))
        done.touch()


def synthetic_options(folder: Path, paper: str) -> Options:
    experiment = EXPERIMENTS[paper]
    train, test = (
        [folder / "world" / name.format(split) for name in experiment.annotations]
        for split in ("train", "test")
    )
    return Options(
        str(folder / "stores" / paper),
        train,
        test,
        folder / "models" / paper,
        steps=experiment.steps,
        batch_size=experiment.batch_size,
        learning_rate=1e-3,
        width=64,
        text_encoder=TEXT_ENCODER,
    )


def extract(folder: Path, paper: str, settings: dict[str, Any]) -> None:
    # By file, since a folder of evenly numbered images of one size is taken for one video's frames.
    source = sorted((folder / "world" / EXPERIMENTS[paper].corpus).iterdir())
    outcome = vidgraph.extract(source, folder / "stores" / paper, paper, settings, device="cpu")
    if outcome.failures:
        raise SystemExit(f"{paper}: {len(outcome.failures)} videos failed")


def _prepare_process() -> None:
    torch.set_num_threads(1)  # models this small gain more from running side by side
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def train(folder: Path, papers: list[str], seed: int) -> list[str]:
    """Train every model and control, and give the lines of a Markdown table of their scores."""
    lines = ["| Model | Training | Scores on held-out videos |", "| --- | --- | --- |"]
    cores, spawn = min(usable_cores(), 4), get_context("spawn")
    with ProcessPoolExecutor(cores, spawn, _prepare_process) as pool:
        jobs = {}
        for paper in papers:
            experiment, base = EXPERIMENTS[paper], synthetic_options(folder, paper)
            runs = {"real": experiment.run, "shuffled": experiment.run, **experiment.controls}
            for name, run in runs.items():
                options = replace(
                    base, output=base.output / name, seed=seed, shuffle_videos=name == "shuffled"
                )
                jobs[paper, name] = pool.submit(run, options)
        for (paper, name), job in jobs.items():
            scores = ", ".join(f"{metric} {value:.1f}" for metric, value in job.result().items())
            lines.append(f"| {paper} | {name} | {scores} |")
            print(f"trained {paper}, {name}", flush=True)
    return lines


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--papers", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    command.add_argument("-o", "--output", type=Path, default=Path("build/examples"))
    command.add_argument(
        "--seed", type=int, default=0, help="of training; the world stays the same"
    )
    arguments = command.parse_args()
    folder = arguments.output.resolve()
    settings = overrides(folder / "networks", shapes_detector(folder / "networks"))
    for paper in arguments.papers:
        corpus = EXPERIMENTS[paper].corpus
        print(f"extracting {corpus} with the recipe {paper}", flush=True)
        make_corpus(folder / "world", corpus, *SIZES[corpus])
        extract(folder, paper, settings[paper])
    table = "\n".join(train(folder, arguments.papers, arguments.seed))
    (folder / "results.md").write_text(table + "\n")
    print(table)


if __name__ == "__main__":
    main()
