import csv
import io
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import pytest
import yaml
from dask.utils import parse_bytes

import cvi_batch
from cvi_batch.storage.locks import LEASE_SECONDS
from tests.deploy.night import DEPLOY, check_deadline, check_graded, check_settings, open_ports, photos, stop
from tests.deploy.sandbox import Mount
from tests.helpers import need
from tests.servers import seaweedfs

CLUSTER, CRON_JOB = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
JOB = CRON_JOB["spec"]["jobTemplate"]["spec"]
SCHEDULER, WORKER, NIGHTLY = (
    CLUSTER["spec"]["scheduler"]["spec"],
    CLUSTER["spec"]["worker"]["spec"],
    JOB["template"]["spec"],
)
SERVICE = f"{CLUSTER['metadata']['name']}-scheduler"  # as the operator names it
BUCKET = "your-bucket"

ASK_HTTP = """
import http.client, json, sys
def status(method, path):
    connection = http.client.HTTPConnection(sys.argv[1], timeout=20)
    connection.request(method, path)
    return connection.getresponse().status
print(json.dumps({request: status(*request.split()) for request in sys.argv[2:]}))
"""


@pytest.fixture
def s3(network, tmp_path):
    """SeaweedFS, which the pods reach as the host `s3`."""
    need(shutil.which("socat"), "socat")
    with seaweedfs(tmp_path / "s3") as server:
        relay = [*network.host("s3"), "socat", "TCP-LISTEN:80,fork", "UNIX-CONNECT:s3.sock"]
        with subprocess.Popen(relay, cwd=tmp_path / "s3") as process:
            yield server
            process.kill()


@pytest.fixture
def start_pod(image, network, certificates, s3, tmp_path):
    aws = {"AWS_ACCESS_KEY_ID": s3.access_key, "AWS_SECRET_ACCESS_KEY": s3.secret_key, "AWS_ENDPOINT_URL": "http://s3"}
    secrets = {"cvi-batch-tls": certificates, "cvi-batch-s3": aws | {"AWS_EC2_METADATA_DISABLED": "true"}}
    return lambda name, pod, **added: network.start(name, container_of(pod, image, secrets, added, tmp_path))


def container_of(pod, image, secrets, added_variables, scratch):
    (container,) = pod["containers"]
    security = pod["securityContext"] | container.get("securityContext", {})
    variables = {}
    for source in container.get("envFrom", []):
        variables |= secrets[source["secretRef"]["name"]]
    variables |= {each["name"]: each["value"] for each in container.get("env", [])} | added_variables
    words = container.get("command", []) + container.get("args", [])
    volumes = {each["name"]: volume_of(each, security["fsGroup"], secrets, scratch) for each in pod["volumes"]}
    mounts = [
        Mount(volumes[each["name"]], each["mountPath"], each.get("readOnly", False))
        for each in container["volumeMounts"]
    ]
    return replace(
        image,
        command=[re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], word) for word in words] or image.command,
        environment=image.environment | variables,
        user=str(security["runAsUser"]),
        extra_group=security["fsGroup"],
        read_only=security.get("readOnlyRootFilesystem", False),
        mounts=(*image.mounts, *mounts),
        memory=parse_bytes(container.get("resources", {}).get("limits", {}).get("memory", 0)),
    )


def volume_of(volume, group, secrets, scratch):
    """Owned by root and the pod's fsGroup, as the kubelet leaves it."""
    folder = Path(mkdtemp(dir=scratch))
    if secret := volume.get("secret"):
        for file in secrets[secret["secretName"]].iterdir():
            copy = shutil.copy(file, folder)
            os.chown(copy, 0, group)
            Path(copy).chmod(secret["defaultMode"])
    else:
        assert "emptyDir" in volume
    os.chown(folder, 0, group)
    folder.chmod(0o2777)
    return folder


def service_port(name):
    """The port of the service and of the scheduler's container, which have to be the same to be acted out here."""
    (offered,) = (port for port in CLUSTER["spec"]["scheduler"]["service"]["ports"] if port["name"] == name)
    (target,) = (port for port in SCHEDULER["containers"][0]["ports"] if port["name"] == offered["targetPort"])
    assert offered["port"] == target["containerPort"]
    return offered["port"]


def test_the_pods_score_a_night_on_s3_while_a_worker_is_taken_away(start_pod, s3):
    bucket = s3.client()
    bucket.create_bucket(Bucket=BUCKET)
    for name, data in photos().items():
        bucket.put_object(Bucket=BUCKET, Key=f"uploads/{name}", Body=data)

    scheduler = start_pod(SERVICE, SCHEDULER)
    plain_address = f"tcp://{SERVICE}.default.svc.cluster.local:8786"  # the operator sets this, TLS or not
    staying, leaving = (
        start_pod(name, WORKER, DASK_WORKER_NAME=name, DASK_SCHEDULER_ADDRESS=plain_address)
        for name in ("worker-a", "worker-b")
    )
    for worker in (staying, leaving):
        worker.wait_for_line("Registered to")
    nightly = start_pod("nightly", NIGHTLY)
    nightly.wait_until(lambda: has_a_part(bucket))
    assert stop(leaving) == 0
    assert nightly.wait() == 0
    table = bucket.get_object(Bucket=BUCKET, Key="scores/scores.csv")["Body"].read().decode()
    check_graded(list(csv.DictReader(io.StringIO(table))))
    check_settings(staying, f"tls://{SERVICE}:{service_port('tcp-comm')}")

    # The operator removes no worker until this port has answered. It has no TLS, so it must tell and do nothing.
    http_port = service_port("http-dashboard")
    assert len(open_ports(staying)) == 2  # its own and its nanny's
    assert open_ports(scheduler) == {service_port("tcp-comm"), http_port}
    probe = f"GET {SCHEDULER['containers'][0]['readinessProbe']['httpGet']['path']}"
    closed = ["POST /api/v1/retire_workers", "GET /info/main/logs.html", "GET /json/identity.json", "GET /metrics"]
    answers = json.loads(staying.execute("python", "-c", ASK_HTTP, f"{SERVICE}:{http_port}", probe, *closed))
    assert answers == {probe: 200} | dict.fromkeys(closed, 404)


def has_a_part(bucket):
    return "Contents" in bucket.list_objects_v2(Bucket=BUCKET, Prefix="scores/parts/")


def test_the_job_and_all_its_retries_end_before_the_next_night():
    check_deadline(JOB["activeDeadlineSeconds"])


def test_retries_outlast_the_lease_of_a_pod_that_was_killed():
    pauses = [min(10 * 2**retry, 360) for retry in range(JOB["backoffLimit"])]  # Kubernetes' own back-off
    assert sum(pauses) > LEASE_SECONDS


def test_every_pod_runs_this_version():
    images = {pod["containers"][0]["image"] for pod in (SCHEDULER, WORKER, NIGHTLY)}
    assert images == {f"cvi-batch:{cvi_batch.__version__}"}
