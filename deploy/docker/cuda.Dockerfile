# A head or a node with NVIDIA GPUs. It holds no CUDA toolkit; the driver comes from the host.
#
#   docker build -f deploy/docker/cuda.Dockerfile -t fleetbench:cuda .
#
# Add --build-arg CUDA=cuda12 for a V100, or a driver from 525 to 579.

# Ray wants one Python on all nodes, so this is the Ubuntu of rocm.Dockerfile.
FROM ubuntu:24.04 AS base
# KubeRay's probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 wget \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
ARG CUDA=cuda13
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/fleetbench
ENV PATH=/opt/fleetbench/bin:$PATH
ENV PIP_CONSTRAINT="/source/pins/common.txt /source/pins/$CUDA.txt"
COPY . /source
# PIP_CONSTRAINT pins every version.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir /source "ray[default]" \
    && fleetbench wheels --extra "$CUDA" --out /wheels \
    && pip install --no-cache-dir /wheels/*.whl

FROM base
COPY --from=build /opt/fleetbench /opt/fleetbench
# For `drain --via kubernetes`.
COPY --from=rancher/kubectl:v1.34.3 /bin/kubectl /usr/local/bin/kubectl
# Links, since a login shell may reset PATH.
RUN ln -s /opt/fleetbench/bin/fleetbench /opt/fleetbench/bin/ray /usr/local/bin/ \
    && useradd --create-home --uid 10001 fleetbench
# GKE mounts the driver in /usr/local/nvidia, and sets no path to it.
ENV PATH=/opt/fleetbench/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0
USER 10001
WORKDIR /home/fleetbench
CMD ["fleetbench", "doctor"]
