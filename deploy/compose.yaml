# A cluster on one host, with mutual TLS and no published port. See docs/deployment.md.
name: cvi-batch

x-common: &common
  image: cvi-batch
  user: ${RUN_AS:?set RUN_AS to the uid:gid that owns the scores and the certificates}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES: "0"
    CVI_BATCH_SCHEDULER: tls://scheduler:8786
  volumes:
    - &certificates
      type: bind
      source: ${TLS:-./tls}
      target: /etc/cvi-batch/tls
      read_only: true
      bind: {create_host_path: false}  # or a mistyped folder would be made, empty and root's
    - type: bind
      source: ${UPLOADS:?set UPLOADS to the folder of photos}
      target: /srv/cvi-batch/uploads
      read_only: true
      bind: {create_host_path: false}
    - type: bind
      source: ${SCORES:?set SCORES to the folder for results}
      target: /var/lib/cvi-batch/scores
      bind: {create_host_path: false}

services:
  scheduler:
    <<: *common
    build: {context: .., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    volumes: [*certificates]
    command: >-
      dask scheduler --protocol tls --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
      --tls-ca-file /etc/cvi-batch/tls/ca.pem
      --tls-cert /etc/cvi-batch/tls/scheduler.pem --tls-key /etc/cvi-batch/tls/scheduler.key

  worker:
    <<: *common
    restart: unless-stopped
    depends_on: [scheduler]
    scale: 2
    mem_limit: 2g  # GiB, and so a little above --memory-limit, which leaves out the nanny
    command: >-
      dask worker tls://scheduler:8786 --nworkers 1 --nthreads 1 --memory-limit 2GB
      --no-dashboard --dashboard-address 127.0.0.1:0
      --tls-ca-file /etc/cvi-batch/tls/ca.pem
      --tls-cert /etc/cvi-batch/tls/worker.pem --tls-key /etc/cvi-batch/tls/worker.key

  nightly:
    <<: *common
    profiles: [nightly]
    depends_on: [worker]
    # The deadline is inside, since killing `docker compose run` can leave its container running.
    command: timeout --foreground --signal=INT --kill-after=1m 18h cvi-batch run /opt/cvi-batch/nightly.toml
