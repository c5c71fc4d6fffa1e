"""Write extractors/shots/transitions.safetensors anew, in about 12 minutes on one core."""

import argparse
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from vidgraph.extractors.shots.network import WEIGHTS
from vidgraph.extractors.shots.scan import THUMBNAIL, Scanner

from ..quality.edits import Frames, labels, read_clip
from .editing import Programme, Studio
from .learning import Lesson, examples, fit

PROGRAMMES = 1000
LEFT_OUT = "vtest.avi"  # it is a MOT sequence, whose licence forbids commercial use


def real_shots(data: Path) -> list[Frames]:
    shots = []
    for path, label in labels(data).items():
        if path.name != LEFT_OUT:
            clip = read_clip(path, label["frames"])
            shots += [shot[2:-2] for shot in np.split(clip, label["cuts"]) if len(shot) > 25]
    return shots


def measured(programme: Programme) -> Lesson:
    frames, place, rate = programme
    scanner = Scanner(np.arange(len(frames)) / rate, THUMBNAIL)
    for frame in frames:
        scanner.add(frame)
    return scanner.finish().measures, place, rate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/speed.md")
    data = parser.parse_args().data
    photos = [read_clip(path) for path in sorted((data / "coco" / "val2017").iterdir())]
    studio = Studio(real_shots(data), photos, seed=1)
    save_file(fit(examples([measured(studio.programme()) for _ in range(PROGRAMMES)])), WEIGHTS)
