"""Compute a bag's partitions on a Dask cluster, a little ahead of its workers."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import dask
from distributed import Client, Future, KilledWorker

from cvi_batch.cluster import tls
from cvi_batch.cluster.bags import WINDOW, Batch, Chain, Check, Parcel, partitions
from cvi_batch.cluster.runners import Outcomes
from cvi_batch.errors import InputError, Unavailable
from cvi_batch.waiting import Deadline, Stalled, within

LOOK_EVERY = 1  # seconds between looks at the clock and the workers
LONGEST_PAUSE = 30  # seconds, after which a paused worker is not waited for
LONGEST_GOODBYE = 5  # seconds
AHEAD = 2  # batches in flight for each worker thread


class TidyClient(Client):
    """One that fails to connect closes at once. Left to the garbage collector, it can deadlock the next one's start."""

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except Exception:
            self.close()
            raise


class _Sent(NamedTuple):
    batch: Batch[Any]
    tasks: set[Any]  # the keys of all its steps, of which a future knows only the last


class ClusterRunner:
    def __init__(self, client: Client, deadline: Deadline, checks: Sequence[Check] = ()) -> None:
        self.client = client
        self.deadline = deadline
        self.checks = checks

    def isolate_connections(self) -> None:
        """Here and on the scheduler. For workers, which come and go, it has to be one of the checks."""
        tls.isolate_connections()
        try:
            self._ask(self.client.run_on_scheduler, tls.isolate_connections)
        except ImportError as error:
            raise InputError(f"The scheduler is not ready: it needs the driver's cvi-batch. {error}.") from error

    def check_workers(self) -> None:
        """Run the checks on the workers that are there now. An adaptive cluster has none until it is given work."""
        parcel = Parcel(None, self.checks)  # a worker logs the arguments of a call that fails, and a check has URLs
        answers = self._ask(self.client.run, asyncio.to_thread, parcel.check, on_error="return")
        problems = [
            f"The worker {address} is not ready: {fault}"
            for address, fault in answers.items()
            if isinstance(fault, Exception) and not isinstance(fault, OSError)  # one that has just left is no fault
        ]
        if problems:
            raise InputError(*problems)

    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        crew = _Crew()
        running: dict[Future, _Sent] = {}
        finished: SimpleQueue[Future] = SimpleQueue()
        self._look_at(crew)
        # As a node of the graph the parcel is sent once, and outlives any worker. Scattered, it would not.
        parcel = Parcel(shared, self.checks)
        sent_parcel = self.client.compute(dask.delayed(parcel, name=parcel.name, traverse=False))
        waiting = enumerate(partitions(chain, batches, sent_parcel))

        def top_up() -> None:
            ahead = AHEAD * crew.threads if crew.threads else WINDOW  # an adaptive cluster grows by the work it sees
            room = 1 if alone else ahead
            for place, (batch, partition) in islice(waiting, max(room - len(running), 0)):
                future = self.client.compute(partition, priority=-place)  # in order, which a compressed tar needs
                running[future] = _Sent(batch, set(partition.dask))
                future.add_done_callback(finished.put)

        try:
            top_up()
            while running:
                with suppress(Empty):
                    future = finished.get(timeout=LOOK_EVERY)
                    outcome = self._outcome(future)
                    yield running.pop(future).batch, outcome
                if running and time.monotonic() - crew.counted > LOOK_EVERY:
                    stuck = self._look_at(crew)
                    self._take_back(stuck, sent_parcel, running)
                if not sent_parcel.cancelled():
                    top_up()
            for _, (batch, _) in waiting:  # only if the parcel was taken back. The next attempt sends another
                yield batch, None
        finally:
            if running and self.client.status == "running":
                with suppress(OSError, RuntimeError):
                    within(LONGEST_GOODBYE, partial(self.client.cancel, list(running)))

    def _outcome(self, future: Future) -> list[Any] | None:
        try:
            return future.result(timeout=self.deadline.wait)
        except KilledWorker, CancelledError, asyncio.CancelledError:
            return None
        except TimeoutError:
            if future.status == "error":  # the batch's own
                raise
            return None  # the result has left with its worker
        finally:
            self._check_connection()
            future.release()

    def _look_at(self, crew: _Crew) -> list[str]:
        """The workers that have been paused too long. Raises `Unavailable` if there is no use in waiting any longer."""
        self.deadline.check()
        crew.count(self._ask(lambda: self.client.sync(self.client.scheduler.identity, n_workers=-1))["workers"])
        stuck = crew.paused_for(min(LONGEST_PAUSE, self.deadline.wait))
        if stuck and not crew.threads:
            raise Unavailable("The cluster's workers are paused for want of memory. Give each at least 2 GB.")
        if not crew.paused_since and time.monotonic() - crew.last_staffed > self.deadline.wait:
            raise Unavailable(f"The cluster has had no workers for {self.deadline.wait:g} seconds.")
        return stuck

    def _take_back(self, stuck: list[str], parcel: Future, running: dict[Future, _Sent]) -> None:
        """Cancel the work that stuck workers hold, since Dask would leave it with them."""
        if not stuck:
            return
        held = {key for keys in self._ask(self.client.processing, stuck).values() for key in keys}
        if parcel.key in held:  # every batch is waiting for it
            self._ask(self.client.cancel, [parcel, *running])
        else:
            self._ask(self.client.cancel, [future for future, sent in running.items() if sent.tasks & held])

    def _ask(self, request: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Dask would wait for ever on a scheduler or worker that has gone silent."""
        self._check_connection()
        try:
            return within(self.deadline.wait, partial(request, *arguments, **options))
        except Stalled as error:
            raise Unavailable(f"The cluster has gone silent: {error}.") from error
        except (OSError, RuntimeError, CancelledError) as error:
            raise _lost() from error

    def _check_connection(self) -> None:
        if self.client.status != "running":
            raise _lost()


@dataclass
class _Crew:
    """What the scheduler last said of its workers."""

    threads: int = 0  # that can work
    counted: float = 0
    last_staffed: float = field(default_factory=time.monotonic)
    paused_since: dict[str, float] = field(default_factory=dict)  # by address

    def count(self, workers: Mapping[str, Mapping[str, Any]]) -> None:
        now = self.counted = time.monotonic()
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        self.paused_since = {address: self.paused_since.get(address, now) for address in paused}
        self.threads = sum(worker["nthreads"] for worker in workers.values() if worker["status"] == "running")
        if self.threads:
            self.last_staffed = now

    def paused_for(self, seconds: float) -> list[str]:
        return [address for address, start in self.paused_since.items() if self.counted - start > seconds]


def _lost() -> Unavailable:
    return Unavailable("The connection to the scheduler was lost. The next run will finish the rest.")
