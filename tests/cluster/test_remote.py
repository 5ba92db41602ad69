"""Real `dask scheduler` and `dask worker` processes, with mutual TLS, on loopback."""

import asyncio
import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, Security
from distributed.comm import connect

from cvi_batch import InputError, Remote, Unavailable
from cvi_batch.cluster import versions
from cvi_batch.storage.reach import check_source, output_check
from tests.helpers import ROOT, folder_of, free_port, grades, jpeg, need, uploads, wait_until

MAKE = ROOT / "deploy/make-certificates.sh"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    need(shutil.which("openssl"), "openssl")
    tls, port, started = tmp_path_factory.mktemp("tls"), free_port(), []
    subprocess.run(["sh", MAKE, tls], check=True, capture_output=True)
    address = f"tls://127.0.0.1:{port}"

    def start(role, *arguments):
        command = [sys.executable, "-m", "dask", role, *arguments, "--host=127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0", f"--tls-ca-file={tls}/ca.pem"]
        command += [f"--tls-cert={tls}/{role}.pem", f"--tls-key={tls}/{role}.key"]
        started.append(psutil.Popen(command, stderr=subprocess.DEVNULL, cwd=tls))

    try:
        start("scheduler", "--protocol=tls", f"--port={port}")
        start("worker", address, "--nworkers=2", "--nthreads=1")
        security = Security(
            tls_ca_file=f"{tls}/ca.pem", tls_client_cert=f"{tls}/client.pem", tls_client_key=f"{tls}/client.key"
        )
        with Client(address, security=security, set_as_default=False) as client:
            client.wait_for_workers(2)
            yield Remote(address, tls), client
    finally:
        for process in [one for top in started for one in (top, *top.children(recursive=True))]:
            process.kill()


@pytest.mark.parametrize("killed", [1, 2], ids=["one worker", "every worker"])
def test_workers_killed_mid_run_change_no_row(cluster, score, tmp_path, killed):
    remote, client = cluster
    client.wait_for_workers(2)
    source = folder_of(tmp_path / "in", {f"{n}.jpg": jpeg(n % 5 + 1) for n in range(120)})
    pids = list(client.run(lambda: __import__("os").getpid()).values())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(score, source, tmp_path / "out", scheduler=remote, batch_size=4)
        wait_until(lambda: running.done() or any(tmp_path.glob("out/parts/*.parquet")))
        for pid in pids[:killed]:
            psutil.Process(pid).kill()
        assert not running.done()
        assert running.result(120).complete
    score(source, tmp_path / "sync")
    assert grades(tmp_path / "out") == grades(tmp_path / "sync")


def test_a_client_without_the_clusters_certificate_is_refused(cluster, score, tmp_path):
    remote, _ = cluster
    subprocess.run(["sh", MAKE, tmp_path / "other"], check=True, capture_output=True)
    shutil.copy(Path(remote.tls, "ca.pem"), tmp_path / "other")
    source = folder_of(tmp_path / "in", uploads(1))
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        anonymous = ssl.create_default_context(cafile=f"{remote.tls}/ca.pem")
        anonymous.check_hostname = False
        with pytest.raises(OSError):
            asyncio.run(connect(remote.address, ssl_context=anonymous))
        with pytest.raises(Unavailable):
            score(source, tmp_path / "out", scheduler=Remote(remote.address, tmp_path / "other"))
        with pytest.raises(InputError, match="--tls"):
            score(source, tmp_path / "out", scheduler=remote.address)


def test_a_client_that_cannot_start_is_not_left_for_the_garbage_collector(cluster, score, tmp_path):
    source, threads = folder_of(tmp_path / "in", uploads(1)), set(threading.enumerate())
    with pytest.raises(InputError) as caught:  # its traceback keeps the client from being collected
        score(source, tmp_path / "out", scheduler=cluster[0].address)
    assert "--tls" in str(caught.value)
    assert [thread for thread in set(threading.enumerate()) - threads if thread.name == "IO loop"] == []


def test_a_worker_of_another_version_stops_the_run_before_any_work(cluster, score, tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "VERSION", "99")
    with pytest.raises(InputError, match=r"worker tls://.*cvi-batch version.*99"):
        score(folder_of(tmp_path / "in", uploads(1)), tmp_path / "out", scheduler=cluster[0])
    assert not list(tmp_path.glob("out/parts/*"))


def test_a_worker_must_see_the_drivers_own_folders(tmp_path):
    with pytest.raises(InputError, match="cannot reach the source"):
        check_source(str(tmp_path / "absent"))
    with output_check(str(tmp_path / "out")) as check:
        check()
        (tmp_path / "out").rename(tmp_path / "the driver's")
        (tmp_path / "out").mkdir()
        with pytest.raises(InputError, match="cannot reach the output"):
            check()
