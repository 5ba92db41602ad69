"""Three places to run a task over batches: here, in one child process, or on a Dask cluster."""

import asyncio
import math
import multiprocessing
import queue
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol

from cvi_batch.errors import InputError, Unavailable

if TYPE_CHECKING:
    from distributed import Client

PATIENCE = 300  # seconds to wait for a cluster that has no workers
Outcomes = Iterator[tuple[Any, list[Any]]]  # each batch with its one result, or with none if its worker died

_passed: set[str] = set()


class Runner(Protocol):
    def run(self, task: Callable[[Any], Any], batches: Sequence[Any], alone: bool) -> Outcomes:
        """With `alone`, only one batch is in flight at a time."""


class Shared:
    """The task, with the model in it. As one node of the graph it is sent once, and outlives any worker."""

    def __init__(self, task: Callable[[Any], Any], ready: Callable[[], None] | None = None) -> None:
        self.task, self.ready, self.token = task, ready, uuid.uuid4().hex


def _apply(batch: Any, shared: Shared) -> Any:
    import cv2
    from threadpoolctl import threadpool_limits

    if shared.ready and shared.token not in _passed:  # a worker may have joined since the run began
        shared.ready()
        _passed.add(shared.token)
    # Parallelism comes from workers. One thread also makes results the same on every scheduler.
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            return shared.task(batch)
    finally:
        cv2.setNumThreads(threads)


def _node(shared: Shared) -> Any:
    import dask

    return dask.delayed(shared, name=f"task-{shared.token}", traverse=False)


def _partition(batch: Any, node: Any) -> Any:
    import dask.bag

    return dask.bag.from_sequence([_Fresh(batch)]).map(_unwrap, node).to_delayed()[0]


class _Fresh:
    """A batch that is run again must not be taken for the one that failed."""

    def __init__(self, batch: Any) -> None:
        self.batch = batch

    def __dask_tokenize__(self) -> str:
        return uuid.uuid4().hex


def _unwrap(fresh: _Fresh, shared: Shared) -> Any:
    return _apply(fresh.batch, shared)


class SyncRunner:
    def run(self, task: Callable[[Any], Any], batches: Sequence[Any], alone: bool) -> Outcomes:
        node = _node(Shared(task))
        for batch in batches:
            yield batch, list(_partition(batch, node).compute(scheduler="sync"))


class ChildRunner:
    def __init__(self, initializer: Callable[[], None]) -> None:
        self.initializer = initializer
        self.pool: Any = None

    def run(self, task: Callable[[Any], Any], batches: Sequence[Any], alone: bool) -> Outcomes:
        for batch in batches:
            self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), self.initializer)
            try:
                results = [self.pool.submit(_apply, batch, Shared(task)).result()]
            except BrokenExecutor:
                self.stop()
                results = []
            yield batch, results

    def stop(self) -> None:
        if self.pool:
            for process in self.pool._processes.values():  # before Python 3.14 there is no public way
                process.kill()
            self.pool.shutdown()
        self.pool = None


class ClusterRunner:
    def __init__(self, client: "Client", ready: Callable[[], None] | None = None) -> None:
        self.client, self.ready, self._counted = client, ready, (-math.inf, 0)

    def check_workers(self) -> None:
        try:
            self.client.wait_for_workers(1, PATIENCE)
        except TimeoutError as error:
            raise Unavailable(f"The cluster has had no workers for {PATIENCE} seconds.") from error
        answers = self.client.run(asyncio.to_thread, self.ready, on_error="return")
        # One that has just left is no fault.
        faults = {address: fault for address, fault in answers.items() if fault and not isinstance(fault, OSError)}
        if faults:
            raise InputError(
                " ".join(f"The worker {address} is not ready: {fault}" for address, fault in faults.items())
            )

    def run(self, task: Callable[[Any], Any], batches: Sequence[Any], alone: bool) -> Outcomes:
        from distributed import KilledWorker

        # Batches go one by one, a little ahead of the workers. So they run in order, which a compressed tar
        # needs; a worker that joins gets work at once; and a million photos never make a large graph.
        node, waiting = self.client.compute(_node(Shared(task, self.ready))), enumerate(batches)
        running: dict[Any, Any] = {}
        finished: queue.Queue[Any] = queue.Queue()
        try:
            while True:
                room = 1 if alone else 2 * self._threads() or 1
                for place, batch in islice(waiting, max(room - len(running), 0)):
                    future = self.client.compute(_partition(batch, node), priority=-place)
                    running[future] = batch
                    future.add_done_callback(finished.put)
                if not running:
                    return
                future = self._next(finished)
                try:
                    results = list(future.result())
                except (KilledWorker, CancelledError, asyncio.CancelledError):
                    self._check_scheduler()
                    results = []
                batch = running.pop(future)
                future.release()
                yield batch, results
        finally:
            if running and self.client.status == "running":
                self.client.cancel(list(running))

    def _threads(self) -> int:
        if time.monotonic() - self._counted[0] > 2:
            self._check_scheduler()
            self._counted = time.monotonic(), sum(self.client.nthreads().values())
        return self._counted[1]

    def _check_scheduler(self) -> None:
        if self.client.status != "running":
            raise Unavailable("The connection to the scheduler was lost. The next run will finish the rest.")

    def _next(self, finished: "queue.Queue[Any]") -> Any:
        staffed = time.monotonic()
        while True:
            try:
                return finished.get(timeout=5)
            except queue.Empty:
                self._check_scheduler()
                if self._threads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > PATIENCE:
                    raise Unavailable(f"The cluster has had no workers for {PATIENCE} seconds.") from None
