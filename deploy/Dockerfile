# From the checkout: docker build -f deploy/Dockerfile -t cvi-batch .
FROM python:3.14-slim AS build
WORKDIR /src
COPY . .
RUN sh deploy/install.sh /opt/cvi-batch

FROM python:3.14-slim
COPY --from=build /opt/cvi-batch /opt/cvi-batch
# Any uid may run this image, on a read-only root. It needs to write only /tmp and its output.
ENV PATH=/opt/cvi-batch/bin:$PATH \
    CVI_BATCH_BACKBONE=/opt/cvi-batch/backbone \
    NUMBA_CACHE_DIR=/tmp/numba \
    MPLCONFIGDIR=/tmp/matplotlib \
    DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_=134217728 \
    MALLOC_MMAP_THRESHOLD_=33554432 \
    MALLOC_ARENA_MAX=1
# A worker holds nothing that Dask could spill, so one that paused for lack of memory would never go on.
ENV DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False \
    DASK_DISTRIBUTED__WORKER__MEMORY__SPILL=False \
    DASK_DISTRIBUTED__WORKER__MEMORY__TARGET=False
# Or one broken TLS connection would break all the others of its process.
ENV DASK_DISTRIBUTED__SCHEDULER__PRELOAD='["cvi_batch.cluster.tls"]' \
    DASK_DISTRIBUTED__WORKER__PRELOAD='["cvi_batch.cluster.tls"]'
# Every uid has to pass through these folders. The results below them are private by their own modes.
RUN useradd --uid 10001 --no-create-home cvi && install -d -o cvi -m 755 /home/cvi /var/lib/cvi-batch
USER 10001
WORKDIR /home/cvi
# As PID 1, Python ignores SIGTERM.
STOPSIGNAL SIGINT
CMD ["cvi-batch", "run", "/opt/cvi-batch/nightly.toml"]
