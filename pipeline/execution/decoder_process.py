"""The child process that decodes videos for a worker, and the messages that it sends.

FFmpeg can hang or crash on a scraped file. Here that costs one small process, not the models. It
knows nothing of stages: it says what a video holds, and is told which frames to send.
"""

import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import Callable
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...extractors.shots.scan import THUMBNAIL, Scan, Scanner
from ...manifests.contents import content_of, content_of_open
from ...manifests.entry import Entry
from ...manifests.times import misfit
from ..errors import VideoError, cause_of
from ..video.timeline import Numbers, Timeline

Hearing = tuple[int, float | None]  # a rate, and the seconds of a piece


class Request(NamedTuple):
    entry: Entry
    decoder: str
    folder_fps: float
    asks: bool = False  # whether `Opened` and `Scanned` get an `Answer`
    sounds: tuple[Hearing, ...] = ()
    hashes: tuple[int, int] = (0, 0)  # that the video and its boxes must have, if they are known


class Opened(NamedTuple):
    """Starts a video, or starts it again."""

    timeline: Timeline
    hashes: tuple[int, int]


class Scanned(NamedTuple):
    scan: Scan


class Answer(NamedTuple):
    wanted: Numbers
    scan: bool = False


class Frame(NamedTuple):
    number: int
    pixels: NDArray[np.uint8]
    groups: tuple[tuple[str, ...], ...] = ()  # the pool adds which stages it is for


class Sound(NamedTuple):
    hearing: Hearing
    number: int
    time: float  # of its first sample, in seconds from the file's first frame
    samples: NDArray[np.float32] | str  # or why there are none


class Reached(NamedTuple):
    """A heartbeat that says how much of the scan, or of the sound, is done."""

    share: float


class Ended(NamedTuple):
    cause: str | None = None  # why the video failed, if it did


Message = Opened | Scanned | Frame | Sound | Reached | Ended
Send = Callable[[Message | None], None]  # None says only that the decoder is still at work


def decode(
    request: Request, threads: int, copy: int | None, send: Send, receive: Callable[[], Answer]
) -> None:
    """Send the frames that are wanted up front, then those wanted after the scan, then sound."""
    from ..video.reader import blaming
    from ..video.sound import in_pieces
    from ..video.sources import Renumbered, open_video

    _, path, start, end, boxes = request.entry
    last_beat, share = time.monotonic(), 0.0

    def beat() -> None:
        nonlocal last_beat
        if time.monotonic() - last_beat > 0.2:
            send(Reached(share) if share else None)
            last_beat = time.monotonic()

    def ask(message: Message) -> tuple[set[int], bool]:
        send(message)
        wanted, scan = receive() if request.asks else Answer(np.empty(0, np.int64))
        return set(wanted.tolist()), scan

    options: dict[str, Any] = {"folder_fps": request.folder_fps, "threads": threads, "beat": beat}
    with open_video(path, start, end, request.decoder, copy=copy, **options) as reader:
        content = content_of_open(reader.file, beat) if reader.file else content_of(path, beat)
        hashes = content, content_of(boxes) if boxes else 0
        if request.hashes[0] and hashes != request.hashes:
            raise VideoError(f"{path}: it has changed since this run began")
        is_new = not request.hashes[0] and not reader.is_still  # a still lasts as long as is wished
        if is_new and (fault := misfit(start, end, reader.length)):
            raise VideoError(f"{path}: {fault}; mend its times, or state their --time-unit")
        while True:
            wanted, scan = ask(Opened(reader.timeline, hashes))
            try:
                if scan:
                    scanner = Scanner(reader.times, reader.size)
                    for scanned, picture in enumerate(reader.walk()):
                        share = scanned / len(reader.numbers)
                        scanner.add(picture.thumbnail(*THUMBNAIL))
                        if picture.number in wanted:
                            send(Frame(picture.number, picture.rgb()))
                    wanted, _ = ask(Scanned(scanner.finish()))
                for number, pixels in reader.frames(wanted):
                    send(Frame(number, pixels))
                break
            except Renumbered:
                continue
        for hearing in request.sounds:
            rate, done = hearing[0], 0
            try:
                with blaming(path):
                    for number, piece in enumerate(in_pieces(reader.sound(rate), *hearing)):
                        send(Sound(hearing, number, (start or 0) + done / rate, piece))
                        done += len(piece)
                        share = min(1, done / rate / max(reader.timeline.duration, 1))
            except VideoError as error:  # the frames are none the worse
                send(Sound(hearing, 0, 0, str(error)))


def write(stream: BinaryIO, message: object) -> None:
    pickle.dump(message, stream, protocol=5)  # protocol 5 writes pixels without copying them
    stream.flush()


def serve() -> None:
    """Serve the requests on the inherited socket, until the worker closes it or dies."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the worker decides when to stop
    channel, files = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    incoming, outgoing = channel.makefile("rb"), channel.makefile("wb")
    copies: SimpleQueue[int] = SimpleQueue()
    sending = Lock()

    def listen() -> None:
        try:
            while True:
                copies.put(socket.recv_fds(files, 1, 1)[1][0])
        finally:
            os._exit(0)  # from this thread, since the other may be stuck in FFmpeg

    def receive() -> Any:
        try:
            return pickle.load(incoming)
        except (OSError, EOFError, pickle.UnpicklingError):
            os._exit(0)

    def send(message: Message | None) -> None:
        try:
            with sending:  # a thread that decodes ahead sends heartbeats
                write(outgoing, message)
        except OSError:
            os._exit(0)

    Thread(target=listen, daemon=True).start()
    send(None)
    while True:
        request, threads, is_shared = receive()
        copy = copies.get() if is_shared else None
        try:
            decode(request, threads, copy, send, receive)
        except Exception as error:
            send(Ended(cause_of(error)))
        else:
            send(Ended())
        if copy is not None:
            os.close(copy)
