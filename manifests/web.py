"""Files on web servers: retried on passing faults, and failing with the true cause.

fsspec's own client calls every refusal "not found", decodes signed addresses, and needs ranges.
"""

import io
import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

PAUSES = (0.25, 0.5, 1, 2, 4)  # seconds before each further try
_LONGEST_PAUSE = 60  # that a server may ask for
_TIMEOUTS = 10, 20  # seconds to connect, and between bytes
_PASSING = {408, 425, 429, 500, 502, 503, 504, *range(520, 525)}
_HOPELESS = 16  # files in a row that a host has failed, after which its files get one try
_REST = 10  # seconds for which such a host is not even asked, if it took no connection
_SKIP = 1 << 20  # bytes that are quicker read past than asked for again

_failures: dict[str, tuple[int, float, "Passing"]] = {}  # by host: how many, the last's time, it


class Passing(OSError):
    """A fault that another try may not meet."""

    pause = 0.0  # seconds that the server asked for
    unreachable = False


@cache
def _session(process: int) -> requests.Session:
    session = requests.Session()
    session.headers["Accept-Encoding"] = "identity"  # sizes and ranges count the file's own bytes
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=32))
    return session


def _ask(method: str, url: str, headers: dict[str, str] | None = None) -> requests.Response:
    try:
        return _session(os.getpid()).request(
            method, url, headers=headers, stream=True, timeout=_TIMEOUTS
        )
    except requests.exceptions.SSLError as error:
        kind = OSError if "CERTIFICATE" in str(error) else Passing
        raise kind(f"no secure connection: {_root(error)}") from None
    except (requests.ConnectionError, requests.Timeout) as error:
        fault = Passing(f"no answer from the server: {_root(error)}")
        fault.unreachable = isinstance(error.args[0], urllib3.exceptions.MaxRetryError)
        raise fault from None


def _root(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error)


def _checked(response: requests.Response) -> requests.Response:
    if (status := response.status_code) < 300:
        return response
    response.close()
    cause = f"the server answered {status} {response.reason or ''}".rstrip()
    if status in _PASSING:
        fault, asked = Passing(cause), response.headers.get("Retry-After", "")
        fault.pause = min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0
        raise fault
    raise (FileNotFoundError if status in (404, 410) else OSError)(cause)


def _retried[T](url: str, attempt: Callable[[], T], beat: Callable[[], object]) -> T:
    """A host that is down must not cost each of a million rows its pauses."""
    host, tries = urlsplit(url).netloc, 0
    while True:
        count, when, last = _failures.get(host, (0, 0.0, Passing()))
        if count >= _HOPELESS and last.unreachable and time.monotonic() < when + _REST:
            raise OSError(str(last))
        try:
            result = attempt()
        except Passing as fault:
            if tries == len(PAUSES) or count >= _HOPELESS:
                _failures[host] = _failures.get(host, (0,))[0] + 1, time.monotonic(), fault
                raise
            until = time.monotonic() + max(PAUSES[tries], fault.pause)
            while (left := until - time.monotonic()) > 0:
                beat()
                time.sleep(min(left, 0.25))
            tries += 1
        else:
            _failures.pop(host, None)
            return result


def _size(response: requests.Response) -> int | None:
    """Of the whole file, if the server tells."""
    headers = response.headers
    is_part = response.status_code == 206
    text = headers.get("Content-Range" if is_part else "Content-Length", "").rpartition("/")[2]
    is_plain = headers.get("Content-Encoding", "identity") == "identity"
    return int(text) if text.isdecimal() and is_plain else None


def _version(response: requests.Response) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified") or ""


def info(url: str) -> dict[str, Any]:
    def attempt() -> requests.Response:
        with _ask("HEAD", url) as response:
            if response.ok or response.status_code in _PASSING - {500}:
                _ = response.content  # or the connection could not be used again
                return _checked(response)
        # An address may be signed for GET alone.
        with _ask("GET", url, {"Range": "bytes=0-0"}) as response:
            return response if response.status_code == 416 else _checked(response)

    response = _retried(url, attempt, lambda: None)
    return {"type": "file", "size": _size(response), "ETag": _version(response)}


class WebFile(io.RawIOBase):
    """Read in order it is one request. After a seek or a cut it asks for the rest."""

    _response: requests.Response | None = None

    def __init__(self, url: str, beat: Callable[[], object]) -> None:
        self._url, self._beat = url, beat
        self._position = self._streamed = 0  # where the caller is, and where the response is
        self._file: tuple[int | None, str] | None = None  # the size and version first seen
        _retried(url, self._connect, beat)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        end = self._file[0] if self._file else None
        if whence == os.SEEK_END and end is None:
            while self.read(_SKIP):
                pass
        self._position = max(0, offset + (0, self._position, end or self._streamed)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._file and self._file[0] is not None and self._position >= self._file[0]:
            return 0
        data = _retried(self._url, lambda: self._next(len(buffer)), self._beat)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _disconnect(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None

    def _connect(self) -> requests.Response:
        self._disconnect()
        is_sized = self._file and self._file[0] is not None
        headers = {"Range": f"bytes={self._position}-"} if self._position and is_sized else None
        self._response = response = _checked(_ask("GET", self._url, headers))
        self._streamed = self._position if response.status_code == 206 else 0
        self._file = self._file or (_size(response), _version(response))
        if self._file != (_size(response), _version(response)):
            raise OSError("it changed on the server while it was read")
        return response

    def _next(self, count: int) -> bytes:
        response = self._response
        if response is None or not 0 <= self._position - self._streamed <= _SKIP:
            response = self._connect()
        try:
            while True:
                behind = self._position - self._streamed
                data = response.raw.read1(min(behind, _SKIP) or count, decode_content=True)
                self._streamed += len(data)
                self._beat()
                if not (behind and data):
                    return bytes(data)
        except urllib3.exceptions.HTTPError as error:
            self._disconnect()
            raise Passing(f"the download was cut short: {_root(error)}") from None
