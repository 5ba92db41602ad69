"""Real `dask scheduler` and `dask worker` processes, with mutual TLS, on loopback."""

import asyncio
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, Security, comm
from distributed.comm import get_address_host_port

from cvi_batch import InputError, Remote, Unavailable
from cvi_batch.cluster import versions
from cvi_batch.cluster.connect import CERTIFICATES, connect
from cvi_batch.storage.reach import check_source, output_check
from tests.helpers import NO_HURRY, ROOT, folder_of, free_port, grades, jpeg, need, uploads, wait_until

MAKE = ROOT / "deploy/make-certificates.sh"
PRELOAD = "--preload=cvi_batch.cluster.tls"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    need(shutil.which("openssl"), "openssl")
    folder = tmp_path_factory.mktemp("tls")
    subprocess.run(["sh", MAKE, folder], check=True, capture_output=True)
    return folder


@contextmanager
def running(role, tls, *arguments):
    command = [sys.executable, "-m", "dask", role, *arguments, "--host=127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address=127.0.0.1:0", f"--tls-ca-file={tls}/ca.pem"]
    command += [f"--tls-cert={tls}/{role}.pem", f"--tls-key={tls}/{role}.key"]
    with psutil.Popen(command, cwd=tls) as top:
        try:
            yield
        finally:
            for process in (top, *top.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@contextmanager
def scheduler(tls, *options):
    port = free_port()
    with running("scheduler", tls, "--protocol=tls", f"--port={port}", *options):
        yield Remote(f"tls://127.0.0.1:{port}", tls)


def security(tls):
    ca, certificate, key = (f"{tls}/{name}" for name in CERTIFICATES)
    return Security(tls_ca_file=ca, tls_client_cert=certificate, tls_client_key=key)


@pytest.fixture(scope="module")
def cluster(tls):
    with (
        scheduler(tls, PRELOAD) as remote,
        running("worker", tls, remote.address, "--nworkers=2", "--nthreads=1", PRELOAD),
        Client(remote.address, security=security(tls), set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        yield remote, client


def peer_of(address, tls):
    context = security(tls).get_connection_args("client")["ssl_context"]
    peer = context.wrap_socket(socket.create_connection(get_address_host_port(address), timeout=30))
    assert peer.recv(100_000)  # Dask's greeting
    return peer


def outlasts_a_broken_connection(address, tls):
    """Whether the server keeps one connection when the peers of others have gone with no goodbye."""
    with peer_of(address, tls) as innocent:
        for leaving in [peer_of(address, tls) for _ in range(10)]:  # the server may be quick enough to miss a reset
            leaving.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # close with a reset
            leaving.shutdown(socket.SHUT_RDWR)
            leaving.close()
        time.sleep(0.3)
        innocent.send(b"\0")  # too little for a message, so the server reads again and has to wait
        innocent.settimeout(0.5)
        try:
            while innocent.recv(100_000):
                pass
        except OSError as error:
            return isinstance(error, TimeoutError)
        return False


def test_a_preloaded_cluster_outlasts_a_broken_connection(cluster, tls):
    remote, client = cluster
    assert all(outlasts_a_broken_connection(address, tls) for address in (remote.address, *client.nthreads()))


def test_so_does_any_cluster_that_a_driver_has_reached(tls):
    with (
        scheduler(tls) as remote,
        running("worker", tls, remote.address, "--no-nanny"),
        connect(remote, None, 1, NO_HURRY) as runner,
    ):
        runner.client.wait_for_workers(1, timeout=60)
        runner.check_workers()
        (worker,) = runner.client.nthreads()
        assert [outlasts_a_broken_connection(address, tls) for address in (remote.address, worker)] == [True, True]


@pytest.mark.parametrize("killed", [1, 2], ids=["one worker", "every worker"])
def test_workers_killed_mid_run_change_no_row(cluster, score, tmp_path, killed):
    remote, client = cluster
    client.wait_for_workers(2, timeout=60)
    source = folder_of(tmp_path / "in", {f"{n}.jpg": jpeg(n % 5 + 1) for n in range(120)})
    pids = list(client.run(lambda: __import__("os").getpid()).values())
    with ThreadPoolExecutor() as pool:
        run = pool.submit(score, source, tmp_path / "out", scheduler=remote, batch_size=4)
        wait_until(lambda: run.done() or any(tmp_path.glob("out/parts/*.parquet")))
        for pid in pids[:killed]:
            psutil.Process(pid).kill()
        assert not run.done()
        assert run.result(120).complete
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
            asyncio.run(comm.connect(remote.address, ssl_context=anonymous))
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


def test_a_scheduler_without_our_code_is_named(score, tls, tmp_path):
    home = folder_of(shutil.copytree(tls, tmp_path / "tls"), {"cvi_batch/__init__.py": ""})  # it hides the real one
    with scheduler(home) as remote, pytest.raises(InputError, match="scheduler is not ready"):
        score(folder_of(tmp_path / "in", uploads(1)), tmp_path / "out", scheduler=remote)


def test_a_worker_must_see_the_drivers_own_folders(tmp_path):
    with pytest.raises(InputError, match="cannot reach the source"):
        check_source(str(tmp_path / "absent"))
    with output_check(str(tmp_path / "out")) as check:
        check()
        (tmp_path / "out").rename(tmp_path / "the driver's")
        (tmp_path / "out").mkdir()
        with pytest.raises(InputError, match="cannot reach the output"):
            check()
