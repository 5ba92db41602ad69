"""On real worker processes."""

import ipaddress
import subprocess
import sys

import psutil
import pytest
import xarray

import cvi_batch
from cvi_batch.cluster.connect import connect
from tests.helpers import NO_HURRY, QUICK, folder_of, grades, uploads


@pytest.fixture(scope="module")
def client():
    with connect("local", 2, 2, NO_HURRY) as runner:
        yield runner.client


def test_everything_we_start_listens_on_loopback_only(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(listening) >= 3
    assert all(ipaddress.ip_address(address).is_loopback for address in listening)


def test_scores_are_the_same_on_sync_one_worker_and_two(score, client, tmp_path):
    source = folder_of(tmp_path / "in", uploads(9) | {"bad.jpg": b"?"})
    score(source, tmp_path / "sync")
    score(source, tmp_path / "one", scheduler="local", workers=1, batch_size=4)
    score(source, tmp_path / "two", scheduler=client, batch_size=2)
    score(source, tmp_path / "address", scheduler=client.scheduler.address)
    assert all(grades(tmp_path / name) == grades(tmp_path / "sync") for name in ("one", "two", "address"))


def test_a_cluster_extracts_and_evaluates_as_sync_does(client, drawn, store, tmp_path):
    cvi_batch.extract(drawn, tmp_path / "s", method="semantic", scheduler=client)
    xarray.testing.assert_identical(*(xarray.open_zarr(s, consolidated=False) for s in (store, tmp_path / "s")))
    options = {"repeats": 2, "settings": QUICK | {"scales": 50}}
    on_workers = cvi_batch.evaluate(store, tmp_path / "a", scheduler=client, **options)
    assert on_workers == cvi_batch.evaluate(store, tmp_path / "b", scheduler="sync", **options)


def test_a_script_needs_no_main_guard(model, tmp_path):
    script = f"import cvi_batch\nprint(cvi_batch.score('in', 'out', model={str(model)!r}, batch_size=1).processed)"
    folder_of(tmp_path / "in", uploads(2))
    (tmp_path / "script.py").write_text(script)
    assert subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True, timeout=120) == "2\n"
