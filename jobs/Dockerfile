# The image of every node of the KubeRay files beside this one. From the checkout:
#
#   docker build -f jobs/Dockerfile -t REGISTRY/raytst:TAG .
#
# torch's wheels bring their own CUDA libraries, so a GPU node needs only the driver.
FROM python:3.12-slim

# KubeRay's probes call wget. On a GPU, torch builds some kernels with Triton, which needs gcc.
RUN apt-get update && apt-get install -y --no-install-recommends wget gcc libc6-dev \
    && rm -rf /var/lib/apt/lists
RUN useradd --create-home --uid 1000 ray

WORKDIR /home/ray/raytst
COPY pyproject.toml README.md ./
COPY raytst raytst
RUN pip install --no-cache-dir ray==2.61.0 ".[mlflow]"
COPY jobs jobs

USER 1000
# GKE mounts the GPU driver here, and leaves it to the image to look for it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib
ENV RAY_USAGE_STATS_ENABLED=0
ENV RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=raytst.serving.guard:for_proxy
