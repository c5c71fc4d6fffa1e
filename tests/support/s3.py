"""A real S3 server on loopback, one for each test process."""

import logging
import os
import uuid
from contextlib import contextmanager
from functools import cache


@cache
def _server():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    server._port = server.get_host_and_port()[1]  # to start on the same one again
    return server


@cache
def client():
    import boto3

    # Left set, so that child processes find the server too.
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{_server()._port}",
        AWS_MAX_ATTEMPTS="1",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    return boto3.client("s3")


def new_bucket():
    """The URL of an empty bucket."""
    name = uuid.uuid4().hex
    client().create_bucket(Bucket=name)
    return f"s3://{name}"


@contextmanager
def cut_off():
    """The server refuses connections, and then comes back with all that it held."""
    server = _server()
    server.stop()
    try:
        yield
    finally:
        server._server_ready_event.clear()
        server.start()


@contextmanager
def answering(status, code):
    """The server gives this error to every request."""
    from werkzeug import Response

    server = _server()._server
    app, server.app = server.app, Response(f"<Error><Code>{code}</Code></Error>", status)
    try:
        yield
    finally:
        server.app = app
