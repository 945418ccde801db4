# A node with AMD GPUs. Navi4 needs ROCm 6.4.1 or later, and the "complete" image has hipBLASLt.
#
#   docker build -f deploy/docker/rocm.Dockerfile -t fleetbench:rocm .

ARG ROCM=6.4.1
FROM rocm/dev-ubuntu-24.04:${ROCM}-complete AS base
# KubeRay's probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3 python3-venv wget \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
RUN python3 -m venv /opt/fleetbench
ENV PATH=/opt/fleetbench/bin:$PATH
COPY . /source
# Without amdsmi, which must be this ROCm's own, Ray counts no GPU and does not say so.
RUN pip install --no-cache-dir --constraint /source/pins/common.txt \
    "/source[rocm]" "ray[default]" /opt/rocm/share/amd_smi

FROM base
COPY --from=build /opt/fleetbench /opt/fleetbench
# Links, since a login shell may reset PATH.
RUN ln -s /opt/fleetbench/bin/fleetbench /opt/fleetbench/bin/ray /usr/local/bin/ \
    && useradd --create-home --uid 10001 --groups video fleetbench
ENV PATH=/opt/fleetbench/bin:$PATH \
    ROCM_PATH=/opt/rocm \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0
USER 10001
WORKDIR /home/fleetbench
CMD ["fleetbench", "doctor"]
