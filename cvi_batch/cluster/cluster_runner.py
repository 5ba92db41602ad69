"""Compute a bag's partitions on a Dask cluster, a little ahead of its workers."""

import asyncio
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, as_completed

from cvi_batch.cluster.bags import Batch, Chain, Check, Parcel, partitions
from cvi_batch.cluster.runners import Outcomes
from cvi_batch.errors import InputError, Unavailable

PATIENCE = 300  # seconds to wait for a cluster that has no workers
COUNT_EVERY = 2  # seconds between looks at how many it has
AHEAD = 2  # batches in flight for each worker thread


class TidyClient(Client):
    """One that fails to connect closes at once. Left to the garbage collector, it can deadlock the next one's start."""

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except Exception:
            self.close()
            raise


class ClusterRunner:
    def __init__(self, client: Client, checks: Sequence[Check] = ()) -> None:
        self.client = client
        self.checks = checks
        self._threads = 0
        self._is_deserted = False

    def check_workers(self) -> None:
        """Run the checks on every worker that is there now."""
        try:
            self.client.wait_for_workers(1, PATIENCE)
        except TimeoutError as error:
            raise _deserted() from error
        for check in self.checks:
            answers = self.client.run(asyncio.to_thread, check, on_error="return")
            problems = [
                f"The worker {address} is not ready: {fault}"
                for address, fault in answers.items()
                if isinstance(fault, Exception) and not isinstance(fault, OSError)  # one that has just left is no fault
            ]
            if problems:
                raise InputError(" ".join(problems))

    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        # As a node of the graph the parcel is sent once, and outlives any worker. Scattered, it would not.
        parcel = Parcel(shared, self.checks)
        sent = self.client.compute(dask.delayed(parcel, name=parcel.name, traverse=False))
        waiting = enumerate(partitions(chain, batches, sent))
        running: dict[Future, Batch[Any]] = {}
        finished = as_completed(loop=self.client.loop)

        def top_up() -> None:
            room = 1 if alone else max(AHEAD * self._threads, 1)
            for place, (batch, partition) in islice(waiting, max(room - len(running), 0)):
                future = self.client.compute(partition, priority=-place)  # in order, which a compressed tar needs
                running[future] = batch
                finished.add(future)

        with self._watching(running):
            top_up()
            for future in finished:
                outcome = self._outcome(future)  # while in `running`, so that this wait too can be cancelled
                yield running.pop(future), outcome
                top_up()

    def _outcome(self, future: Future) -> list[Any] | None:
        try:
            return future.result()
        except (KilledWorker, CancelledError, asyncio.CancelledError):
            return None
        finally:
            self._check_cluster()
            future.release()

    def _check_cluster(self) -> None:
        if self.client.status != "running":
            raise Unavailable("The connection to the scheduler was lost. The next run will finish the rest.")
        if self._is_deserted:
            raise _deserted()

    @contextmanager
    def _watching(self, running: dict[Future, Batch[Any]]) -> Iterator[None]:
        """Keeps count of the workers' threads. `as_completed` would wait for ever with none, so it then cancels."""
        over = threading.Event()

        def cancel() -> None:
            if running and self.client.status == "running":
                self.client.cancel(list(running))

        def watch() -> None:
            last_staffed = time.monotonic()
            while not over.wait(COUNT_EVERY) and self.client.status == "running":
                if self._count_threads():
                    last_staffed = time.monotonic()
                elif time.monotonic() - last_staffed > PATIENCE:
                    self._is_deserted = True
                    cancel()

        self._check_cluster()
        self._count_threads()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            over.set()
            cancel()

    def _count_threads(self) -> int:
        with suppress(OSError, RuntimeError, CancelledError):  # a lost scheduler cancels the futures, which tells
            self._threads = sum(self.client.nthreads().values())
        return self._threads


def _deserted() -> Unavailable:
    return Unavailable(f"The cluster has had no workers for {PATIENCE} seconds.")
