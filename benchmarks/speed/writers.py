"""What a long job of 32 writers leaves in its store, and what resuming it asks of the store.

Each version extracts one video with its default recipe. Its real writers then take turns to commit
that video's arrays under new ids, and its real `extract` resumes. Every file that is opened or
removed, and every folder that is listed, counts as a request, as it would on S3. The release
leaves the same for every commit, so its counts are scaled up from a shorter job.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import vidgraph

from ..report import Row, main

ROOT = Path(__file__).parents[2]
RELEASE = "78fb06b"  # version 0.1.0, which writes a part for each stage of each commit
WRITERS = 32
SMALL = {"frames.count": 2, "objects.size": 128}
COMMITS = {"released": 16, "ended": 32, "ended-full": 32, "killed": 160}  # of each writer
JOBS = {
    "ended": "A job that ends after 11 minutes",
    "ended-full": "The same number of commits, each of 128 MiB",
    "killed": "A job that is killed after 53 minutes",
}
REQUESTS = "open", "os.listdir", "os.scandir", "os.remove", "os.rename"


def write(store: Path, ids: list[str], how: str) -> None:
    from vidgraph.store import writer as writing

    video = vidgraph.open(store)["0"]
    arrays, source = dict(video), video.source
    if how == "released":
        writers: list[Any] = [writing.Writer(store) for _ in range(WRITERS)]
        for number, id in enumerate(ids):
            writers[number % WRITERS].add(id, video.stamp, source, arrays)  # type: ignore
            writers[number % WRITERS].commit()
        return
    if "full" in how:
        from vidgraph.store.format import merging

        # Limits in bytes shrink until this video fills a commit, as 40 real ones do on a fast GPU.
        scale = sum(array.nbytes for array in arrays.values()) / (128 << 20)
        writing.FOLD_BYTES *= scale
        merging.PART_BYTES *= scale
    axes, files = {name: video.axes(name) for name in arrays}, video.fingerprint
    writers = [writing.Writer(store) for _ in range(WRITERS)]
    writers[0].enlist([(id, source) for id in ids])
    for number, id in enumerate(ids):
        writer = writers[number % WRITERS]
        writer.add(id, video.footage, arrays, axes, source)
        writer.locate(id, video.footage, source, files)
        writer.commit()
    for writer in writers:
        if "killed" in how:
            writing._await_fold(writer.job)
        else:
            writing.settle(store, writer.job)
    if "killed" not in how:
        writers[0].close()


def simulate(video: Path, folder: Path, how: str) -> dict[str, int]:
    os.fsync = lambda _: None  # nothing here has to outlive a power cut
    manifest, store = folder / "corpus.csv", folder / "store"
    ids = [str(number) for number in range(1 + WRITERS * COMMITS[how])]
    if not (first := folder.with_name("first")).exists():
        manifest.write_text(f"id,path\n0,{video}\n")
        assert vidgraph.extract(manifest, first, settings=SMALL).extracted
    shutil.copytree(first, store)
    write(store, ids[1:], how)
    left = sum(len(folders) + len(files) for _, folders, files in os.walk(store))
    manifest.write_text("id,path\n" + "".join(f"{id},{video}\n" for id in ids))
    asked: list[str] = []

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        is_flush = event == "open" and arguments[1] is None  # S3 needs none
        if event in REQUESTS and str(arguments[0]).startswith(str(store)) and not is_flush:
            asked.append(event)

    sys.addaudithook(note)
    assert vidgraph.extract(manifest, store, settings=SMALL).complete == len(ids)
    return {"files and folders left": left, "requests of a resume": len(asked)}


def in_version(tree: Path, video: Path, folder: Path, how: str) -> dict[str, int]:
    """Simulate in a process whose `vidgraph` is the one in `tree`."""
    folder.mkdir(parents=True)
    (folder / "vidgraph").symlink_to(tree)
    program = (
        f"import json, sys; from pathlib import Path; from {__spec__.name} import simulate;"
        "print(json.dumps(simulate(*map(Path, sys.argv[1:3]), sys.argv[3])))"
    )
    env = os.environ | {"PYTHONPATH": str(folder)}
    command = [sys.executable, "-c", program, video, folder, how]
    return dict(json.loads(subprocess.check_output(command, cwd=ROOT, env=env)))


def run(data: Path) -> Iterator[Row]:
    video = data / "videos" / "bikes.mp4"
    with TemporaryDirectory() as name:
        (tree := Path(name, "tree")).mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
        released = in_version(tree, video, Path(name, "then", "released"), "released")
        for how, job in JOBS.items():
            for what, count in in_version(ROOT, video, Path(name, "now", how), how).items():
                before = released[what] * COMMITS[how] // COMMITS["released"]
                yield Row(f"{job}: {what}", f"{count:,}", f"{before:,}", f"1/{before / count:.1f}")


if __name__ == "__main__":
    main(run)
