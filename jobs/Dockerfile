# The image for jobs/rayjob.yaml. From the root of the checkout:
#
#   docker build -f jobs/Dockerfile -t vidgraph .
FROM python:3.14-slim

# KubeRay's readiness probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

ARG RAY=2.61.0
COPY . /tmp/vidgraph
RUN pip install --no-cache-dir /tmp/vidgraph "ray[default]==$RAY" && rm -rf /tmp/vidgraph

# GKE mounts the node's driver here. NVIDIA's own runtime goes by the last variable instead.
ENV PATH=$PATH:/usr/local/nvidia/bin LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

RUN useradd --create-home vidgraph
USER vidgraph
WORKDIR /home/vidgraph

# With this file in the home folder, Ray does not probe cloud metadata addresses.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9

# The weights are part of the image, so pods need no route to the model hub.
ARG RECIPE=default
RUN vidgraph download --recipe "$RECIPE"
