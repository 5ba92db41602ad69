# From the checkout: docker build -f deploy/Dockerfile -t cvi-batch .
FROM python:3.12-slim AS build
WORKDIR /src
COPY . .
RUN sh deploy/install.sh /opt/cvi-batch

FROM python:3.12-slim
COPY --from=build /opt/cvi-batch /opt/cvi-batch
ENV PATH=/opt/cvi-batch/bin:$PATH \
    CVI_BATCH_BACKBONE=/opt/cvi-batch/backbone \
    NUMBA_CACHE_DIR=/tmp/numba \
    MPLCONFIGDIR=/tmp/matplotlib \
    DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON__MALLOC_TRIM_THRESHOLD_=134217728 \
    MALLOC_MMAP_THRESHOLD_=33554432
RUN useradd --uid 10001 --create-home cvi && install -d -o cvi -m 700 /var/lib/cvi-batch
USER 10001
WORKDIR /home/cvi
CMD ["cvi-batch", "run", "/opt/cvi-batch/nightly.toml"]
