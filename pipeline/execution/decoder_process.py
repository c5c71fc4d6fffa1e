"""The child process that decodes videos for a worker, and the messages that it sends.

FFmpeg can hang or crash on a scraped file. Here that costs one small process, not the models.
"""

import os
import pickle
import signal
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...extractors.shots.scan import THUMBNAIL, Scan, Scanner
from ...manifests.contents import content_of, content_of_open
from ...manifests.stamps import Stamp
from ...store.format.spec import Fingerprint
from ..errors import VideoError, cause_of
from ..planning.footage import fingerprint
from ..planning.plan import Task
from ..planning.recipe import Stages
from ..stage import Stage, Timeline, Video
from ..stages.frames import FramesStage

Lane = tuple[str, ...]  # stages that want the same frames, and so can share their batches


class Opened(NamedTuple):
    """Starts a video, or starts it again."""

    timeline: Timeline
    files: Fingerprint


class Scanned(NamedTuple):
    scan: Scan


class Frame(NamedTuple):
    number: int
    pixels: NDArray[np.uint8]
    lanes: list[Lane]


class Ended(NamedTuple):
    cause: str | None = None  # why the video failed, if it did


Message = Opened | Scanned | Frame | Ended
Send = Callable[[Message | None], None]  # None says only that the decoder is still at work


def decode(task: Task, stages: Stages, threads: int, send: Send) -> None:
    """Send the frames that the task's stages want: those known up front, then those of the scan."""
    from ..video.sources import Renumbered, open_video

    sampler = stages["frames"]
    assert isinstance(sampler, FramesStage)
    entry, running = task.entry, [stages[name] for name in task.stages]
    last_beat = time.monotonic()

    def beat() -> None:
        nonlocal last_beat
        if time.monotonic() - last_beat > 0.2:
            send(None)
            last_beat = time.monotonic()

    def send_frames(lanes: dict[int, list[Lane]]) -> None:
        if lanes:
            for number, pixels in reader.frames(np.array(sorted(lanes))):
                send(Frame(number, pixels, lanes[number]))

    s = sampler.settings
    options: dict[str, Any] = {"folder_fps": s.folder_fps, "threads": threads, "beat": beat}
    with open_video(entry.path, entry.start, entry.end, s.decoder, **options) as reader:
        file = reader.file
        content = content_of_open(file, beat) if file else content_of(entry.path, beat)
        files = fingerprint(entry, Stamp(*task.files[:2]), content)
        if task.files.content and files != task.files:
            raise VideoError(f"{entry.path}: it has changed since this run began")
        while True:
            video = Video(entry)
            sampled = sampler.sample(reader.numbers, reader.times)
            video.timeline = Timeline(
                reader.size, reader.numbers, reader.times, sampled, reader.decoder
            )
            send(Opened(video.timeline, files))
            served: dict[Hashable, set[int]] = defaultdict(set)
            lanes = _lanes(video, (stage for stage in running if not stage.scans), served)
            try:
                if any(stage.scans for stage in running):
                    scanner = Scanner(reader.times, reader.size)
                    for picture in reader.walk():
                        scanner.add(picture.thumbnail(*THUMBNAIL))
                        if picture.number in lanes:
                            send(Frame(picture.number, picture.rgb(), lanes[picture.number]))
                    video.scan = scanner.finish()
                    send(Scanned(video.scan))
                    lanes = _lanes(video, (stage for stage in running if stage.scans), served)
                return send_frames(lanes)
            except Renumbered:
                continue


def _lanes(
    video: Video, stages: Iterable[Stage[Any]], served: dict[Hashable, set[int]]
) -> dict[int, list[Lane]]:
    """Who gets each frame. `served` keeps a frame from going through one network twice."""
    by_frames: dict[frozenset[int], list[str]] = defaultdict(list)
    for stage in stages:
        wanted = frozenset(stage.wanted(video).tolist()) - served[stage.network_key]
        served[stage.network_key] |= wanted
        by_frames[wanted].append(stage.name)
    lanes = defaultdict(list)
    for wanted, names in by_frames.items():
        for number in wanted:
            lanes[number].append(tuple(names))
    return dict(lanes)


def write(stream: BinaryIO, message: object) -> None:
    pickle.dump(message, stream, protocol=5)  # protocol 5 writes pixels without copying them
    stream.flush()


def serve() -> None:
    """Decode the tasks that arrive on the inherited socket, until the worker closes it or dies."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the worker decides when to stop
    channel = socket.socket(fileno=int(sys.argv[1]))
    incoming, outgoing = channel.makefile("rb"), channel.makefile("wb")
    requests: SimpleQueue[Any] = SimpleQueue()
    sending = Lock()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(incoming))
        finally:
            os._exit(0)  # from this thread, since the other may be stuck in FFmpeg

    def send(message: Message | None) -> None:
        try:
            with sending:  # a thread that decodes ahead sends heartbeats
                write(outgoing, message)
        except OSError:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    stages = requests.get()
    send(None)
    while True:
        try:
            task, threads = requests.get()
            decode(task, stages, threads, send)
        except Exception as error:
            send(Ended(cause_of(error)))
        else:
            send(Ended())
