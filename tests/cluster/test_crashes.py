"""Runs that are killed, starved or fed a poisonous photo."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray

import cvi_batch
from cvi_batch import Unavailable
from tests.helpers import INTERRUPTIBLE, folder_of, grades, jpeg, states, uploads, wait_until

POISON = """
import ctypes, os, signal, time
from cvi_batch.sources import reading

def decode(data, *arguments, real=reading.decode_bytes):
    if data.endswith(b"crash"):
        os.kill(os.getpid(), signal.SIGKILL)
    if data.endswith(b"hang"):
        time.sleep(600)
    if data.endswith(b"hold"):
        ctypes.PyDLL(None).sleep(600)  # with the GIL
    return real(data, *arguments)

reading.decode_bytes = decode
"""


def run_and_say_when(command, started, *paths, **options):
    function = getattr(cvi_batch, command)
    started.send(True)
    function(*paths, **options)


def killed_at_random(command, count, source, tmp_path, **options):
    """Outputs whose runs were each killed at a random moment, and how many were cut short."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.warm", __name__])
    span, cut = None, 0
    for n, share in enumerate([1, *np.random.default_rng(0).random(count)]):
        ours, theirs = context.Pipe()
        child = context.Process(
            target=run_and_say_when, args=(command, theirs, source, tmp_path / str(n)), kwargs=options
        )
        child.start()
        ours.recv()
        start = time.monotonic()
        child.join(span and span * share)
        span, cut = span or time.monotonic() - start, cut + child.is_alive()
        child.kill()
        child.join()
        yield tmp_path / str(n)
    assert cut >= count / 2


def test_twenty_killed_runs_each_resume_to_the_same_rows(score, model, tmp_path):
    source = folder_of(tmp_path / "in", uploads(10) | {"bad.jpg": b"?"})
    for out in killed_at_random("score", 20, source, tmp_path, model=model, scheduler="sync", batch_size=2):
        if (out / "scores.csv").exists():
            assert len(grades(out)) == 11
        score(source, out)
        assert grades(out) == grades(tmp_path / "0")
        assert len(pd.read_parquet(out / "parts")) == 11


def test_twenty_killed_extractions_each_resume_to_the_same_store(tmp_path):
    source = folder_of(tmp_path / "in", uploads(18))
    options = {"method": "semantic", "settings": {"scales": 50}, "scheduler": "sync"}
    for store in killed_at_random("extract", 20, source, tmp_path, **options):
        cvi_batch.extract(source, store, **options)
        xarray.testing.assert_identical(*(xarray.open_zarr(s, consolidated=False) for s in (store, tmp_path / "0")))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_driver_leaves_no_workers_and_the_next_run_finishes(score, model, tmp_path, stop):
    source, out = folder_of(tmp_path / "in", {f"{n}.jpg": jpeg() for n in range(200)}), tmp_path / "out"
    command = [sys.executable, "-m", "cvi_batch", "score", source, "--out", out, "--model", model, "--workers", "2"]
    driver = psutil.Popen([*INTERRUPTIBLE, *command], stderr=subprocess.DEVNULL)
    wait_until(lambda: any(out.glob("parts/*.parquet")))
    workers = driver.children(recursive=True)
    driver.send_signal(stop)
    assert driver.wait(60) != 0
    wait_until(lambda: not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers))
    run = score(source, out)
    assert (run.by_status, 0 < run.processed < 200) == ({"scored": 200}, True)


@pytest.fixture
def poisoned(tmp_path, monkeypatch):
    """In new processes, decoding dies on a file that ends in 'crash' and never returns from one that ends in 'hang'."""
    monkeypatch.setenv("PYTHONPATH", str(folder_of(tmp_path / "site", {"sitecustomize.py": POISON})))


@pytest.mark.parametrize("batch_size", [2, 16], ids=["cluster", "one process"])
def test_a_photo_that_kills_its_worker_is_named_and_the_rest_are_scored(score, poisoned, tmp_path, batch_size):
    source = folder_of(tmp_path / "in", uploads(3) | {"leg001x.jpg": jpeg() + b"crash"})
    score(source, tmp_path / "out", scheduler="local", batch_size=batch_size)
    assert states(tmp_path / "out") == dict.fromkeys(uploads(3), ("scored", "")) | {
        "leg001x.jpg": ("failed", "crashed")
    }


@pytest.mark.parametrize("poison", [b"hang", b"hold"])
def test_a_photo_that_hangs_its_worker_is_rejected_by_name(poisoned, tmp_path, poison):
    source = folder_of(tmp_path / "in", uploads(2) | {"z.jpg": jpeg() + poison})
    summary = cvi_batch.extract(source, tmp_path / "s", method="semantic", limits={"seconds": 2})
    assert (summary.by_status, summary.by_reason) == ({"described": 2, "rejected": 1}, {"too_slow": 1})


@pytest.mark.parametrize("writes", range(0, 8))
def test_a_full_disk_leaves_what_was_published_whole(score, tmp_path, monkeypatch, writes):
    source, out = folder_of(tmp_path / "in", uploads(1)), tmp_path / "out"
    score(source, out)
    room = iter(range(writes))

    def fsync(handle):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="No space"):
        patch.setattr(os, "fsync", fsync)
        score(folder_of(source, {"new.jpg": jpeg(5)}), out)
    assert len(grades(out)) in (1, 2)
    assert score(source, out).by_status == {"scored": 2}
    assert "new.jpg" in (out / "report.html").read_text()


def test_a_damaged_snapshot_is_made_again_and_a_damaged_part_is_read_again(score, tmp_path):
    source, out = folder_of(tmp_path / "in", uploads(4)), tmp_path / "out"
    score(source, out, batch_size=2)
    expected = grades(out)
    for path in (out / "current.parquet", sorted(out.glob("parts/*"))[0]):
        path.write_bytes(path.read_bytes()[:-50])
    run = score(source, out)
    assert (run.processed, "damaged" in run.problems[0], grades(out)) == (2, True, expected)
    assert score(source, out).complete
