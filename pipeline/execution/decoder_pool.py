"""A worker's decoder processes: started on demand, killed at a deadline, replaced."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from queue import Empty, Queue, SimpleQueue
from threading import Condition, Lock, Thread

from ..planning.plan import Task
from ..planning.recipe import Stages
from . import decoder_process
from .decoder_process import Ended, Message, write

START_SECONDS = 300  # importing from a cold network file system is slow, and no video's fault


class _Process:
    """One decoder process and the socket to it."""

    def __init__(self, stages: Stages) -> None:
        self.channel, theirs = socket.socketpair()
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 << 20)
        # Not multiprocessing: it would import the user's script again, or fork a loaded torch.
        program = f"from {decoder_process.__name__} import serve; serve()"
        one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-P", "-c", program, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env=os.environ | one_thread,
            )
        self.incoming, self.outgoing = self.channel.makefile("rb"), self.channel.makefile("wb")
        self.greeting: Stages | None = stages

    def decode(self, task: Task, threads: int, deadline: float) -> Iterator[Message]:
        """The video's messages. Only time spent waiting for the process counts to the deadline."""
        if self.greeting is not None:
            self.channel.settimeout(START_SECONDS)
            write(self.outgoing, self.greeting)
            pickle.load(self.incoming)
            self.greeting = None
            self.channel.settimeout(deadline)
        write(self.outgoing, (task, threads))
        message = None
        while not isinstance(message, Ended):
            if (message := pickle.load(self.incoming)) is not None:
                yield message

    def close(self) -> int:
        """End the process and return its exit status."""
        self.child.kill()
        for stream in (self.outgoing, self.incoming, self.channel):
            with suppress(OSError):
                stream.close()
        return self.child.wait()


class DecoderPool:
    """Decodes submitted tasks, `count` at a time, at most `ahead` messages before the worker."""

    def __init__(self, stages: Stages, count: int, ahead: int, deadline: float) -> None:
        self._stages = deepcopy(stages)  # as they are before `setup` gives them networks
        self._deadline = deadline
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._messages: Queue[tuple[Task, Message]] = Queue(ahead)
        self._processes: dict[int, _Process] = {}
        self._door, self._changed, self._busy = Lock(), Condition(), 0
        self._closed = False
        self._threads = [Thread(target=self._serve, args=[i], daemon=True) for i in range(count)]
        for thread in self._threads:
            thread.start()

    def submit(self, task: Task) -> None:
        self._tasks.put(task)

    def receive(self, timeout: float) -> tuple[Task, Message] | None:
        try:
            return self._messages.get(timeout=timeout)
        except Empty:
            return None

    def close(self) -> None:
        self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
        while any(thread.is_alive() for thread in self._threads):
            for process in list(self._processes.values()):
                process.child.kill()
            self.receive(0.002)  # a thread may be waiting for room in the queue

    def _serve(self, place: int) -> None:
        while (task := self._tasks.get()) is not None:
            # A second try with the machine to itself tells a bad file from a lack of memory.
            if self._attempt(place, task, False) and (cause := self._attempt(place, task, True)):
                self._messages.put((task, Ended(f"{task.entry.path}: {cause}, twice")))
        if place in self._processes:
            self._processes.pop(place).close()

    def _attempt(self, place: int, task: Task, alone: bool) -> str | None:
        """Pass on the video's messages; if the process is lost, say how."""
        with self._turn(alone):
            if self._closed:
                return None
            try:
                if place not in self._processes:
                    self._processes[place] = _Process(self._stages)
                # FFmpeg's own threads cost time in all, and pay only where cores would be idle.
                idle_cores = len(self._threads) // max(1, self._busy + self._tasks.qsize())
                threads = max(1, idle_cores)
                for message in self._processes[place].decode(task, threads, self._deadline):
                    self._messages.put((task, message))
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                if place not in self._processes:
                    return f"no decoder process could be started ({error})"
                status = self._processes.pop(place).close()
                if isinstance(error, TimeoutError):
                    return f"the decoder hung and was killed after {self._deadline:g} s"
                return f"the decoder crashed (exit status {status})"
        return None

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
