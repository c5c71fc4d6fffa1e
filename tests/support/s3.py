"""A real S3 server on loopback, one for each test process."""

import logging
import os
import uuid
from functools import cache


@cache
def _client():
    import boto3
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    # Left set, so that child processes find the server too.
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    return boto3.client("s3")


def new_bucket():
    """The URL of an empty bucket."""
    name = uuid.uuid4().hex
    _client().create_bucket(Bucket=name)
    return f"s3://{name}"
