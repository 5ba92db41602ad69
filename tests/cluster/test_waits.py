"""Every read, wait and run ends, and what was scored by then is published."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import dask
import distributed
import psutil
import pytest
from dask.utils import key_split
from distributed import Client, LocalCluster, WorkerPlugin

from cvi_batch import Unavailable, waiting
from cvi_batch.cluster import capacity, cluster_runner
from cvi_batch.limits import Limits
from cvi_batch.scoring.plan import Plan
from cvi_batch.storage import files
from cvi_batch.waiting import Patience, Stalled, still_going, within
from tests.helpers import (
    INSTALLED,
    INTERRUPTIBLE,
    cli,
    command,
    folder_of,
    jpeg,
    labels,
    states,
    uploads,
    wait_until,
    zipped,
)

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


@pytest.fixture
def hang():
    """A call that returns only once the test is over."""
    over = threading.Event()
    yield lambda *_: over.wait()
    over.set()


def test_a_slow_job_that_shows_signs_of_life_is_not_a_stalled_one(hang):
    assert within(0.5, lambda: [time.sleep(0.1) or still_going() for _ in range(10)]) == [True] * 10
    with pytest.raises(Stalled):
        within(0.05, hang)
    assert within(float("inf"), lambda: 7) == 7


def test_one_stall_costs_one_item_and_an_outage_costs_few_waits(hang):
    assert Patience(0.2).map(lambda n: hang() if n == 2 else n, range(4), if_stalled=str) == [0, 1, "2", 3]
    waits = []
    assert Patience(0.05).map(lambda n: hang(waits.append(n)), range(500), str) == list(map(str, range(500)))
    assert len(waits) <= waiting.OUTAGE_AFTER


def test_a_helper_ends_with_the_thread_that_it_served():
    helpers = []
    caller = threading.Thread(target=lambda: helpers.append(within(5, threading.current_thread)))
    caller.start()
    caller.join()
    gc.collect()
    wait_until(lambda: not helpers[0].is_alive())


@pytest.mark.parametrize("scheduler", ["sync", "local"])
def test_a_listed_file_that_has_become_a_pipe_is_one_failed_row(night, tmp_path, monkeypatch, scheduler):
    source, take_all = folder_of(tmp_path / "in", uploads(3)), Plan.take_all

    def then_swap(*arguments):
        take_all(*arguments)
        (source / "leg001.jpg").unlink()
        os.mkfifo(source / "leg001.jpg")

    monkeypatch.setattr(Plan, "take_all", then_swap)
    run = night(source, "--limit", "seconds=4", "--scheduler", scheduler)
    with suppress(OSError):  # lets the reader go
        os.close(os.open(source / "leg001.jpg", os.O_WRONLY | os.O_NONBLOCK))
    assert (run.exit_code, run.by_status) == (3, {"failed": 1, "scored": 2})
    assert states(night.out)["leg001.jpg"] == ("failed", "unreadable")


@pytest.mark.parametrize(("call", "name"), [("listdir", "p2"), ("open_file", "p2/x.zip")])
def test_a_folder_or_archive_that_stalls_is_a_problem(night, tmp_path, monkeypatch, hang, call, name):
    source = folder_of(tmp_path / "in", {"p1/a.jpg": jpeg(1), "p2/x.zip": zipped(uploads(1)), "p3/a.jpg": jpeg(5)})
    module = os if call == "listdir" else files
    real = getattr(module, call)
    monkeypatch.setattr(module, call, lambda path: hang() if str(path).endswith(name) else real(path))
    monkeypatch.setattr(Limits, "silence", 1)
    run = night(source)
    assert (run.exit_code, "no answer for 1 seconds" in run.problems[0]) == (3, True)
    assert labels(night.out).items() >= {"p1/a.jpg": "mild", "p3/a.jpg": "severe"}.items()


def test_a_manifest_that_is_a_pipe_is_an_error_at_once(night, tmp_path):
    os.mkfifo(tmp_path / "m.csv")
    assert night(tmp_path / "m.csv").exit_code == 2


@pytest.mark.parametrize("scheduler", ["sync", "local"])
def test_a_run_that_is_out_of_time_publishes_what_it_has(night, tmp_path, monkeypatch, scheduler):
    source = folder_of(tmp_path / "in", {f"{n}.jpg": jpeg() + bytes(n) for n in range(400)})
    has_begun = property(lambda _: 0 if any(night.out.glob("parts/*2.parquet")) else 60)
    with monkeypatch.context() as clock:
        clock.setattr(waiting.Deadline, "seconds_left", has_begun)
        run = night(source, "--batch-size", 2, "--scheduler", scheduler, "--workers", 1)
    assert (run.exit_code, len(run.problems), "limit of 20 hours" in run.problems[0]) == (3, 1, True)
    assert 0 < run.found == 400 - run.passed_over["left for the next run"] <= len(labels(night.out))
    assert (night.out / "report.html").read_text().count("<article") >= run.found
    assert night(source, "--dry-run").log.count("Would read") == 1


def test_the_limit_is_in_hours_and_stops_every_command_that_fans_out(night, drawn, store, tmp_path):
    at_once = "--limit", "hours=1e-9", "--scheduler", "sync"
    assert "time limit" in night(drawn, *at_once).problems[0]
    assert cli("extract", drawn, "--store", tmp_path / "s", "--method", "lrpm", *at_once).exit_code == 75
    assert cli("evaluate", store, "--out", tmp_path / "e", "--set", "selection=false", *at_once).exit_code == 75


def test_another_limit_on_the_run_does_not_read_rejected_photos_again(night, tmp_path):
    source = folder_of(tmp_path / "in", {"bad.jpg": b"?"})
    assert [night(source, "--limit", limit).processed for limit in ("hours=1", "wait=9", "pixels=9")] == [1, 0, 1]


STUCK = """
import os, time
from cvi_batch import waiting
waiting.GRACE = 1
os.fsync = lambda handle: time.sleep(600)
"""


def test_a_command_that_is_stuck_past_its_limit_ends_itself_and_frees_the_next_night(night, model, tmp_path):
    source, site = folder_of(tmp_path / "in", uploads(1)), folder_of(tmp_path / "site", {"sitecustomize.py": STUCK})
    options = "--out", night.out, "--model", model, "--limit", "hours=0.001"
    done = command("score", source, *options, env=os.environ | {"PYTHONPATH": str(site)})
    assert (done.returncode, "stuck" in done.stderr) == (75, True)
    assert night(source).exit_code == 0


@pytest.mark.parametrize(
    ("cores", "gigabytes", "workers"), [(16, 8, 7), (16, 64, 16), (2, 1.5, 1), (2, 0.5, 1)], ids=str
)
def test_the_default_workers_fit_the_memory(monkeypatch, tmp_path, cores, gigabytes, workers):
    monkeypatch.setattr(dask.system, "CPU_COUNT", cores)
    monkeypatch.setattr(distributed.system, "MEMORY_LIMIT", gigabytes * 1e9)
    monkeypatch.setattr(capacity, "GROUPS", tmp_path)
    assert capacity.default_workers(on_gpu=False) == workers


@pytest.mark.parametrize(
    ("own", "limits", "workers"),
    [
        ("0::/a.slice/b.service", {"a.slice/memory.max": "4000000000", "a.slice/b.service/memory.max": "max"}, 3),
        ("0::/a.slice/b.service", {"a.slice/cpu.max": "150000 100000", "a.slice/b.service/cpu.max": "max 100000"}, 2),
        ("4:memory:/job/7\n1:cpu:/", {"memory/job/7/memory.limit_in_bytes": "5000000000"}, 4),
    ],
)
def test_the_default_workers_fit_a_services_limits(monkeypatch, tmp_path, own, limits, workers):
    monkeypatch.setattr(dask.system, "CPU_COUNT", 16)
    monkeypatch.setattr(distributed.system, "MEMORY_LIMIT", 64e9)
    monkeypatch.setattr(capacity, "GROUPS", folder_of(tmp_path, limits | {"own": own}))
    monkeypatch.setattr(capacity, "OWN_GROUPS", tmp_path / "own")
    assert capacity.default_workers(on_gpu=False) == workers


def test_workers_with_a_small_share_of_memory_are_not_paused(backbone, tmp_path):
    """Dask takes this limit for the machine's memory, and would give each of the two workers 400 MB."""
    source = folder_of(tmp_path / "in", uploads(6))
    options = "--out", tmp_path / "out", "--workers", 2, "--batch-size", 1, "--limit", "wait=60"
    done = command("score", source, *options, under=["prlimit", "--rss=800000000"])
    assert (done.returncode, "memory for 1 workers" in done.stderr, len(labels(tmp_path / "out"))) == (0, True, 6)


@pytest.fixture
def cluster():
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, protocol="tcp://", **LOOPBACK) as cluster:
        yield cluster


def test_an_adaptive_cluster_with_no_workers_scales_up(night, cluster, tmp_path):
    cluster.adapt(minimum=0, maximum=1, interval="100ms")
    run = night(folder_of(tmp_path / "in", uploads(2)), "--scheduler", cluster.scheduler_address, "--limit", "wait=30")
    assert (run.exit_code, run.found) == (0, 2)


def pause(dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = 1e-9


def test_a_cluster_whose_workers_are_all_paused_is_named_as_the_cause(night, cluster, tmp_path):
    cluster.scale(1)
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(1)
        client.run(pause)
        wait_until(lambda: not cluster.scheduler.running)
    run = night(folder_of(tmp_path / "in", uploads(2)), "--scheduler", cluster.scheduler_address, "--limit", "wait=2")
    assert (run.exit_code, "paused for want of memory" in run.log.splitlines()[-1]) == (75, True)


class PauseOneWorker(WorkerPlugin):
    """The first that is given a step of this name, before it can start on it."""

    def __init__(self, step):
        self.step = step

    def setup(self, worker):
        self.worker = worker

    def transition(self, key, start, finish, **_):
        if key_split(key).startswith(self.step) and not paused_workers:
            paused_workers.append(self.worker.name)
            self.worker.state.running = False
            pause(self.worker)


paused_workers = []  # which the plugin's copies share, since these workers are threads


@pytest.mark.parametrize("step", ["parcel", "batch", "decode", "write_part"])
def test_a_paused_workers_batches_go_to_the_others(score, cluster, tmp_path, monkeypatch, step):
    monkeypatch.setattr(cluster_runner, "LONGEST_PAUSE", 0.5)
    paused_workers.clear()
    cluster.scale(2)
    source, out = folder_of(tmp_path / "in", {f"{n}.jpg": jpeg() for n in range(60)}), tmp_path / "out"
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        cluster.scheduler.extensions["stealing"].balance = lambda: None
        cluster.sync(cluster.scheduler.extensions["stealing"].stop)
        client.register_plugin(PauseOneWorker(step))
        assert score(source, out, scheduler=client, batch_size=4, limits={"hours": 0.02}).complete
        assert len(cluster.scheduler.running) == 1


def test_a_lost_scheduler_is_one_line_and_what_was_scored_is_published(model, tmp_path):
    source, out = folder_of(tmp_path / "in", {f"{n}.jpg": jpeg() for n in range(400)}), tmp_path / "out"
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp://", **LOOPBACK) as cluster:
        closing = threading.Thread(
            target=lambda: (wait_until(lambda: any(out.glob("parts/*2.parquet"))), cluster.close())
        )
        closing.start()
        done = command("score", source, "--out", out, "--model", model, "--scheduler", cluster.scheduler_address)
        closing.join()
    assert (done.returncode, "Traceback" in done.stderr) == (75, False), done.stderr
    assert done.stderr.splitlines()[-1].startswith("Error: The connection to the scheduler was lost")
    assert 0 < json.loads((out / "run.json").read_text())["found"] <= len(labels(out)) < 400


NOTICES_THE_LOSS = """
import logging, sys
from cvi_batch.cluster.connect import connect
from cvi_batch.waiting import Deadline

with connect(sys.argv[1], None, 1, Deadline(1, 60)):
    for part in ("client", "batched", "core"):
        logging.getLogger(f"distributed.{part}").error("closed", exc_info=OSError())
    logging.getLogger("distributed.client").warning("Something else.")
"""


def test_whichever_part_of_dask_notices_the_loss_first_prints_no_traceback(cluster):
    script = [sys.executable, "-c", NOTICES_THE_LOSS, cluster.scheduler_address]
    log = subprocess.run(script, capture_output=True, text=True, timeout=120).stderr
    assert [line.rpartition(" - ")[2] for line in log.splitlines()] == ["Something else."]


def test_a_scheduler_that_goes_silent_is_given_up(score, cluster, tmp_path, monkeypatch, hang):
    with Client(cluster, set_as_default=False) as client, pytest.raises(Unavailable, match="gone silent"):
        monkeypatch.setattr(client, "run", lambda *_, **__: hang())
        score(folder_of(tmp_path / "in", uploads(1)), tmp_path / "out", scheduler=client, limits={"wait": 0.5})


@pytest.mark.parametrize("batch_size", [4, 400], ids=["cluster", "one process"])
def test_ctrl_c_is_one_line(model, tmp_path, batch_size):
    source, out = folder_of(tmp_path / "in", {f"{n}.jpg": jpeg() for n in range(400)}), tmp_path / "out"
    arguments = ["score", source, "--out", out, "--model", model, "--batch-size", str(batch_size)]
    driver = psutil.Popen(
        [*INTERRUPTIBLE, INSTALLED, *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    wait_until(lambda: any(child.cpu_times().user > 1 for child in driver.children()))
    for process in (driver, *driver.children(recursive=True)):  # as a terminal does
        process.send_signal(signal.SIGINT)
    log = driver.communicate(timeout=60)[1]
    assert (driver.returncode, log.splitlines()) == (130, [log.strip()])
    assert log.startswith("Interrupted")


def test_workers_start_from_a_folder_that_cannot_be_entered(model, tmp_path):
    """As after `sudo -u`. Root can enter any folder, so there the command is stripped of that power."""
    source, closed = folder_of(tmp_path / "in", uploads(2)), tmp_path / "closed"
    closed.mkdir()
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    shut_in = ["sh", "-c", 'chmod 0 . && exec "$@"', "sh", *unprivileged]
    for batch_size in ("1", "2"):
        closed.chmod(0o700)
        options = "--out", tmp_path / batch_size, "--model", model, "--batch-size", batch_size, "--limit", "wait=30"
        done = command("score", source, *options, under=shut_in, cwd=closed)
        assert done.returncode == 0, done.stderr
        assert len(labels(tmp_path / batch_size)) == 2
    closed.chmod(0o700)


def test_a_job_with_certificates_takes_a_plain_scheduler(model, cluster, tmp_path):
    cluster.scale(1)
    job = f"scheduler = '{cluster.scheduler_address}'\ntls = 'absent'\n[score]\nsource = 'in'\nout = 'out'\n"
    folder_of(tmp_path, {"job.toml": f"{job}model = '{model}'", "in/a.jpg": jpeg()})
    assert cli("run", tmp_path / "job.toml").exit_code == 0


@pytest.mark.parametrize("name", ["job.toml", "e/metrics.json", "s/zarr.json", "--set"])
def test_deep_nesting_is_one_line_that_names_it(tmp_path, name):
    nested = "[" * 20_000 + "]" * 20_000
    path = folder_of(tmp_path, {name: f"a = {nested}" if name == "job.toml" else nested}) / name
    arguments = {"job.toml": ("run", path), "--set": ("train", "s", "--out", "m", "--set", f"a={nested}")}
    done = cli(*arguments.get(name, ("inspect", path.parent)))
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)
    assert "nested too deeply" in done.stderr or f"{path.name} is damaged" in done.stderr
