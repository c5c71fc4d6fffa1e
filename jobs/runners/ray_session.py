"""Starting or joining Ray without what it does by default.

Left alone, a new Ray listens on every interface, reports usage and probes the cloud providers'
metadata addresses.
"""

import logging
import os
import platform
import re
import secrets
import signal
import site
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...extractors.runtime.cores import granted_cores
from ...pipeline.errors import RecipeError
from ..interrupts import handled

# The versions whose source was read for what this module relies on.
OLDEST, NEWEST = (2, 52), (2, 61)
LONGEST_TMPDIR = 39  # Ray adds up to 68 bytes, and a socket's path may have 107

NO_REPORTS = {
    "RAY_SCHEDULER_EVENTS": "0",  # it would warn twice a minute of the actors that we queue
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # `ray start` reports once regardless
}
LOOPBACK = NO_REPORTS | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this holds on Linux too
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),  # one a process, because Ray reads it once
}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def private_home() -> Iterator[None]:
    """Ray skips its probe if the home folder holds a cluster's configuration, even an empty one."""
    kept = {"PYTHONUSERBASE": site.getuserbase()}  # where `pip install --user` puts packages
    with TemporaryDirectory(prefix="vidgraph-") as home, environment({"HOME": home, **kept}):
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    """Ray on this machine's loopback for "local", else the cluster at `address`.

    A session that the caller has opened already is used as it is, and left open.
    """
    with ExitStack() as stack:
        stack.enter_context(environment(LOOPBACK if address == "local" else NO_REPORTS))
        import ray

        if not ray.is_initialized():
            stack.callback(setattr, sys, "excepthook", sys.excepthook)
            numbers = handled(signal.SIGTERM, signal.SIGHUP)
            for number in numbers:
                stack.callback(signal.signal, number, signal.getsignal(number))
            stack.enter_context(_started() if address == "local" else _joined(address))
            # Ray's own handler would exit with 15, which no shell or scheduler reads as SIGTERM.
            for number in numbers:
                signal.signal(number, lambda number, _: sys.exit(128 + number))
        yield


@contextmanager
def _started() -> Iterator[None]:
    import ray
    from ray._private import ray_constants

    if not OLDEST <= tuple(map(int, ray.__version__.split(".")[:2])) <= NEWEST:
        raise RecipeError(
            f"a private Ray {ray.__version__} might listen beyond this machine. Install one from "
            "{}.{} to {}.{}, or use one GPU with --device cuda:0".format(*OLDEST, *NEWEST)
        )
    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before LOOPBACK was set
    home = {"HOME": str(Path.home())}
    # Ray looks into the private folder some time after `init` returns, so it goes only after Ray.
    with private_home(), environment({"RAY_TMPDIR": _socket_folder()}):
        try:
            ray.init(
                "local",
                num_cpus=granted_cores(),
                include_dashboard=False,
                object_store_memory=100 << 20,  # only tasks and reports pass through Ray
                logging_level=logging.ERROR,
                runtime_env={"env_vars": home},
            )
            with environment(home):
                yield
        finally:
            ray.shutdown()


def _socket_folder() -> str:
    folder = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    return folder if len(os.fsencode(folder)) <= LONGEST_TMPDIR else "/tmp"


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        ray.shutdown()
        cause = str(error).strip()
        if theirs := re.search(r"cluster was started with:\s+Ray: (\S+)\s+Python: (\S+)", cause):
            cause = (
                f"it runs Ray {theirs[1]} on Python {theirs[2]}, and this is Ray {ray.__version__} "
                f"on Python {platform.python_version()}. Use that Python, and "
                f"`pip install ray=={theirs[1]}`"
            )
        raise RecipeError(f"cannot join a Ray cluster at {address}: {cause}") from error
    try:
        yield
    finally:
        ray.shutdown()
