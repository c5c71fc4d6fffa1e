"""Whatever a test starts stays on this machine."""

import os

from vidgraph.jobs.runners.ray_session import LOOPBACK

os.environ.update(LOOPBACK, AWS_EC2_METADATA_DISABLED="true")
