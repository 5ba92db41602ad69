"""What a chain of steps over a bag may rely on."""

import pickle
import threading
import time

import pytest
from distributed import Client, Future, LocalCluster

from cvi_batch import Unavailable
from cvi_batch.cluster.bags import WINDOW, Parcel, batches_of, partitions
from cvi_batch.cluster.cluster_runner import ClusterRunner
from cvi_batch.cluster.fan_out import fan_out
from cvi_batch.cluster.runners import SyncRunner
from cvi_batch.scoring.chain import score_photos
from cvi_batch.sources.items import File, Item
from cvi_batch.training.chain import extract_photos
from cvi_batch.waiting import Deadline
from tests.helpers import NO_HURRY, wait_until

IMPATIENT = Deadline(hours=1, wait=1)


def test_items_stream_through_the_steps_one_at_a_time():
    def step(name):
        return lambda element: element.shared.append((name, element.item)) or element

    steps = []
    fan_out(SyncRunner(NO_HURRY), lambda bag: bag.map(step("read")).map(step("grade")), steps, batches_of("ab", 2), "")
    assert steps == [("read", "a"), ("grade", "a"), ("read", "b"), ("grade", "b")]


@pytest.mark.parametrize("chain", [score_photos, extract_photos])
def test_a_partition_is_one_small_task_however_many_photos_there_are(chain):
    items = [Item(f"{n}.jpg", File(f"/in/{n}.jpg")) for n in range(100_000)]
    _, first = next(partitions(chain, batches_of(items, 64), Parcel(None)))
    graph = dict(first.dask)
    steps = [key for key in graph if "decode" in str(key) or "read" in str(key)]
    assert len(steps) == 1  # so pixels are never a result that could travel
    assert len(pickle.dumps(graph)) < 64 * 200


@pytest.fixture
def cluster():
    options = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options["worker_dashboard_address"] = "127.0.0.1:0"
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster


def items_of(bag):
    return bag.map(lambda element: time.sleep(0.01) or element.item)


def test_a_cluster_gets_the_batches_in_order_and_only_a_few_at_a_time(cluster):
    count, results, most_tasks = 5 * WINDOW, [], 0
    with Client(cluster, set_as_default=False) as client:
        for _, outcome in ClusterRunner(client, NO_HURRY).run(items_of, None, batches_of(range(count), 1), alone=False):
            results += outcome
            most_tasks = max(most_tasks, len(cluster.scheduler.tasks))
    assert results == list(range(count))
    assert most_tasks < 20


@pytest.mark.parametrize(("lost", "cause"), [("workers", "no workers"), ("scheduler", "connection to the scheduler")])
def test_a_run_ends_when_its_cluster_does(cluster, lost, cause):
    with Client(cluster.scheduler_address, set_as_default=False, timeout=1) as client:
        stop = (lambda: cluster.scale(0)) if lost == "workers" else cluster.close
        threading.Timer(0.3, stop).start()
        with pytest.raises(Unavailable, match=cause):
            fan_out(ClusterRunner(client, IMPATIENT), items_of, None, batches_of(range(2000), 1), "")


def test_a_run_ends_when_its_last_worker_leaves_with_a_result_that_is_about_to_be_fetched(cluster, monkeypatch):
    result = Future.result

    def too_late(future, timeout):
        cluster.scale(0)
        wait_until(lambda: future.status != "finished")
        return result(future, timeout)

    monkeypatch.setattr(Future, "result", too_late)
    with Client(cluster, set_as_default=False) as client:
        start = time.monotonic()
        with pytest.raises(Unavailable, match="no workers"):
            fan_out(ClusterRunner(client, IMPATIENT), items_of, None, batches_of([1], 1), "")
        assert time.monotonic() - start < 20
