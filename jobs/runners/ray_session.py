"""Starting or joining Ray without what it does by default.

Left alone, a new Ray listens on every interface, reports usage and probes the cloud providers'
metadata addresses.
"""

import logging
import os
import secrets
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...extractors.runtime.cores import usable_cores
from ...pipeline.errors import RecipeError
from ..interrupts import handled

NO_REPORTS = {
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
    with TemporaryDirectory(prefix="vidgraph-") as home, environment({"HOME": home}):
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

    ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before LOOPBACK was set
    home = {"HOME": str(Path.home())}
    # Ray looks into the private folder some time after `init` returns, so it goes only after Ray.
    with private_home():
        try:
            ray.init(
                "local",
                num_cpus=usable_cores(),
                include_dashboard=False,
                object_store_memory=100 << 20,  # only tasks and reports pass through Ray
                logging_level=logging.ERROR,
                runtime_env={"env_vars": home},
            )
            with environment(home):
                yield
        finally:
            ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise RecipeError(f"cannot join a Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()
