# Two images: `--target api` and `--target worker`.
FROM python:3.11.14-slim-bookworm AS base
ENV HUBTUNE_HOME=/var/lib/hubtune PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --uid 1000 --create-home hubtune \
    && install -d -o hubtune /var/lib/hubtune /var/lib/hubtune-artifacts
COPY . /src

FROM base AS api
RUN pip install --constraint /src/constraints.txt "/src[server,postgres,s3,gcs]"
USER hubtune
EXPOSE 8000
CMD ["hubtune", "api", "--host", "0.0.0.0"]

# CUDA comes from the `gpu` extra; the NVIDIA container toolkit mounts the driver and NVML.
FROM base AS worker
RUN pip install --constraint /src/constraints.txt "/src[worker,postgres,s3,gcs,gpu]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER hubtune
CMD ["hubtune", "worker"]
