"""What every deployment is asked to do."""

import json
import signal
import tomllib

from tests.helpers import ROOT, uploads

DEPLOY = ROOT / "deploy"
HOUR = 3600
PHOTOS = 10  # several batches, so that each worker has some

ASK_CLUSTER = """
import json, sys
from distributed import Client, Security

def memory(dask_worker):
    return dask_worker.memory_manager.memory_limit, dask_worker.memory_manager.memory_pause_fraction

def preloads(dask_worker=None, dask_scheduler=None):
    return [preload.name for preload in (dask_worker or dask_scheduler).preloads]

ca, certificate, key = (f"/etc/cvi-batch/tls/{name}" for name in ("ca.pem", "client.pem", "client.key"))
with Client(sys.argv[1], security=Security(tls_ca_file=ca, tls_client_cert=certificate, tls_client_key=key)) as client:
    everyones = [client.run_on_scheduler(preloads), *client.run(preloads).values()]
    print(json.dumps({"memory": list(client.run(memory).values()), "preloads": everyones}))
"""


def photos():
    return uploads(PHOTOS)


def check_graded(rows):
    assert sorted(row["image"] for row in rows) == sorted(photos())
    assert all(row["label"] for row in rows), rows
    assert {"mild", "severe"} <= {row["label"] for row in rows}


def check_deadline(seconds):
    """It must let the job's own limit act first, and be over before the next night, which can be 23 hours away."""
    job = tomllib.loads((ROOT / "jobs/nightly.toml").read_text())
    own_limit = sum(source["limits"]["hours"] + 0.5 for source in job["score"]) * HOUR
    assert own_limit < seconds < 23 * HOUR


def check_settings(worker, scheduler_address):
    """Dask must use most of the container's memory, end a worker before the kernel does, and never pause one."""
    answers = json.loads(worker.execute("python", "-c", ASK_CLUSTER, scheduler_address))
    assert answers["memory"]
    assert all(names == ["cvi_batch.cluster.tls"] for names in answers["preloads"])
    for limit, pause in answers["memory"]:
        assert 0.8 * worker.container.memory < limit < worker.container.memory
        assert pause is False


def open_ports(running):
    """Those that another host can reach."""
    listening = [line.split()[3] for line in running.execute("ss", "-Hltn").splitlines()]
    return {int(address.rpartition(":")[2]) for address in listening if not address.startswith("127.0.0.1:")}


def stop(running):
    """As a runtime does. PID 1 ignores a signal that it has no handler for, and would have to be killed."""
    running.first_process.send_signal(signal.Signals[running.container.stop_signal])
    return running.wait(30)
