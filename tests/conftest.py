"""Whatever a test starts stays on this machine."""

import os

from vidgraph.jobs.runners.ray_session import LOOPBACK

os.environ.update(LOOPBACK, AWS_EC2_METADATA_DISABLED="true")
# Where the tests are kept to one thread, they start one decoder too.
os.environ.setdefault("PYTHON_CPU_COUNT", os.environ.get("OMP_NUM_THREADS", "default"))
