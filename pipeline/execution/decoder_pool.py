"""A worker's decoder processes: started on demand, killed at a deadline, replaced."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Queue, SimpleQueue
from threading import Condition, Lock, Thread

from ...redaction import redact
from ..errors import cause_of
from ..planning.plan import Task
from ..stages.frames import FramesSettings
from . import decoder_process
from .decoder_process import Ended, Frame, Message, Opened, Reached, Request, Scanned, write
from .deriving import ONE_THREAD
from .shared_copies import SharedCopies
from .work import Work

START_SECONDS = 300  # importing from a cold network file system is slow, and no video's fault
_FOREVER = 1e8  # seconds; a socket takes no longer timeout
# By default glibc hands each frame's memory back, and faults the next one's in.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}


class _Process:
    """One decoder process and the socket to it."""

    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        self.files, their_files = socket.socketpair()  # for descriptors
        inherited = [theirs.fileno(), their_files.fileno()]
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        # Not multiprocessing: it would import the user's script again, or fork a loaded torch.
        program = f"from {decoder_process.__name__} import serve; serve()"
        with theirs, their_files:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-c", program, *map(str, inherited)],
                pass_fds=inherited,
                stdin=subprocess.DEVNULL,
                env=_KEEP_MEMORY | os.environ | ONE_THREAD,
            )
        self.incoming, self.outgoing = self.channel.makefile("rb"), self.channel.makefile("wb")
        self.is_ready = False

    def decode(
        self, request: Request, threads: int, copy: int | None, deadline: float
    ) -> Iterator[Message]:
        """The video's messages. Only time spent waiting for the process counts to the deadline."""
        if not self.is_ready:
            self.channel.settimeout(START_SECONDS)
            pickle.load(self.incoming)
            self.channel.settimeout(min(deadline, _FOREVER))
            self.is_ready = True
        if copy is not None:
            socket.send_fds(self.files, [b"."], [copy])
        write(self.outgoing, (request, threads, copy is not None))
        message = None
        while not isinstance(message, Ended):
            if (message := pickle.load(self.incoming)) is not None:
                yield message

    def close(self) -> int:
        """End the process and return its exit status."""
        self.child.kill()
        for stream in (self.outgoing, self.incoming, self.channel, self.files):
            with suppress(OSError):
                stream.close()
        return self.child.wait()


class DecoderPool:
    """Decodes submitted tasks, `count` at a time, at most `ahead` messages before the worker."""

    def __init__(
        self,
        begin: Callable[[Task], Work],
        frames: FramesSettings,
        count: int,
        ahead: int,
        deadline: float,
    ) -> None:
        self._begin, self._frames, self._deadline = begin, frames, deadline
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._messages: Queue[tuple[Work, Message]] = Queue(ahead)
        self._processes: dict[int, _Process] = {}
        self._door, self._changed, self._busy = Lock(), Condition(), 0
        self._copies = SharedCopies()
        self._closed = False
        self._threads = [Thread(target=self._serve, args=[i], daemon=True) for i in range(count)]
        for thread in self._threads:
            thread.start()

    def submit(self, task: Task) -> None:
        self._copies.expect(task.entry)
        self._tasks.put(task)

    def receive(self, timeout: float) -> tuple[Work, Message] | None:
        try:
            return self._messages.get(timeout=timeout)
        except Empty:
            if not (self._closed or all(thread.is_alive() for thread in self._threads)):
                raise RuntimeError("a thread that serves a decoder has died") from None
            return None

    def close(self) -> None:
        self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
        while any(thread.is_alive() for thread in self._threads):
            for process in list(self._processes.values()):
                process.child.kill()
            self.receive(0.002)  # a thread may be waiting for room in the queue
        self._copies.close()

    def _serve(self, place: int) -> None:
        while (task := self._tasks.get()) is not None:
            try:
                # A second try with the machine to itself tells a bad file from a lack of memory.
                cause = self._attempt(place, task, False) and self._attempt(place, task, True)
                cause = cause and f"{cause}, twice"
            except Exception as error:  # were this thread to die, the worker would wait for ever
                cause = cause_of(error)
                self._end_process(place)
            self._copies.done(task.entry)
            if cause:
                self._messages.put(
                    (self._begin(task), Ended(redact(f"{task.entry.path}: {cause}")))
                )
        self._end_process(place)

    def _end_process(self, place: int) -> int | None:
        return self._processes.pop(place).close() if place in self._processes else None

    def _attempt(self, place: int, task: Task, alone: bool) -> str | None:
        """Pass on the video's messages; if the process is lost, say how."""
        with self._turn(alone):
            if self._closed:
                return None
            try:
                if place not in self._processes:
                    self._processes[place] = _Process()
                self._relay(self._processes[place], task)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                if (status := self._end_process(place)) is None:
                    return f"no decoder process could be started ({error})"
                if isinstance(error, TimeoutError):
                    return f"the decoder hung and was killed after {self._deadline:g} s"
                return f"the decoder crashed (exit status {status})"
        return None

    def _relay(self, process: _Process, task: Task) -> None:
        # FFmpeg's own threads cost time in all, and pay only where cores would be idle.
        threads = max(1, len(self._threads) // max(1, self._busy + self._tasks.qsize()))
        work = self._begin(task)
        request, copy = work.request(self._frames), self._copies.descriptor(task.entry)
        for message in process.decode(request, threads, copy, self._deadline):
            if isinstance(message, Reached):
                work.reached = message.share
                continue
            if isinstance(message, Opened | Scanned):
                work = self._begin(task) if isinstance(message, Opened) else work
                answer = work.answer(message)
                if request.asks:
                    write(process.outgoing, answer)
            elif isinstance(message, Frame):
                message = message._replace(groups=work.groups[message.number])
            self._messages.put((work, message))

    @contextmanager
    def _turn(self, alone: bool) -> Iterator[None]:
        """Whoever wants to be alone holds the door shut and waits for the others to leave."""
        with self._door, self._changed:
            if alone:
                self._changed.wait_for(lambda: not self._busy)
                yield
                return
            self._busy += 1
        try:
            yield
        finally:
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()
