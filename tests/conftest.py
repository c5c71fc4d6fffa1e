"""Fixtures that several folders of tests share."""

import os

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
