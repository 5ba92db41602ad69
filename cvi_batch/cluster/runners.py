"""The ways to compute a bag's partitions on one machine without a cluster: here, or in one child process."""

import gc
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from cvi_batch.cluster.bags import Batch, Chain, Parcel, partitions
from cvi_batch.waiting import Deadline

type Outcomes = Iterator[tuple[Batch[Any], list[Any] | None]]  # each batch with its results, or None if its worker died
# New objects between garbage collections. At the default of 2,000, they slow a new process's imports.
RARE_COLLECTION = 100_000
# By default every freed array is handed back to the system, which makes NumPy much slower. With one arena, all that a
# decoder's threads have freed can still be given back around a large photo.
ALLOCATOR = {
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_ARENA_MAX": "1",
}

_waiting_children: list[Any] = []  # the one that has a head start, until it is used


class Runner(Protocol):
    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        """As they finish. With `alone`, only one batch is in flight at a time. Raises `OutOfTime`."""


@dataclass(frozen=True)
class SyncRunner:
    deadline: Deadline

    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        for batch, outcome in _computed(chain, shared, batches):
            yield batch, outcome
            if batch is not batches[-1]:
                self.deadline.check()


@dataclass(frozen=True)
class ChildRunner:
    """For one batch, which is done sooner than a cluster would start. It still cannot take the driver down."""

    deadline: Deadline

    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        for batch in batches:
            yield batch, self._in_a_child(chain, shared, batch)

    def _in_a_child(self, chain: Chain, shared: Any, batch: Batch[Any]) -> list[Any] | None:
        child = _waiting_children.pop() if _waiting_children else _new_child()
        try:
            outcome = child.submit(_outcome_of, chain, shared, batch)
            while not wait([outcome], self.deadline.seconds_left).done:
                self.deadline.check()
            return outcome.result()
        except BrokenExecutor:
            return None
        finally:
            child.shutdown(kill_workers=True)


@contextmanager
def head_start(*modules: str) -> Iterator[None]:
    """A child imports these while the driver does its own imports and its listing, in case that comes to one batch."""
    with suppress(OSError):  # the run will meet that again, and can then report it
        _waiting_children.append(_new_child(*modules))
    try:
        yield
    finally:
        end_head_start()


def end_head_start() -> None:
    while _waiting_children:
        _waiting_children.pop().shutdown(kill_workers=True)


def _new_child(*modules: str) -> Any:
    """It is loky's, since one of the standard library's would run the user's script again."""
    from loky import ProcessPoolExecutor

    child = ProcessPoolExecutor(1, initializer=_set_up_child, initargs=(os.getpid(),), env=ALLOCATOR)
    with starting_processes():
        child.submit(_import_each, ["dask.bag", *modules])
    return child


def _import_each(modules: Sequence[str]) -> None:
    for module in modules:
        import_module(module)


def _computed(chain: Chain, shared: Any, batches: Sequence[Batch[Any]]) -> Outcomes:
    import dask

    for batch, partition in partitions(chain, batches, Parcel(shared)):
        yield batch, dask.get(partition.dask, partition.key)  # `compute` would import all of distributed first


def _outcome_of(chain: Chain, shared: Any, batch: Batch[Any]) -> list[Any] | None:
    ((_, outcome),) = _computed(chain, shared, [batch])
    return outcome


@contextmanager
def starting_processes() -> Iterator[None]:
    """Those started inside, or by threads started inside, leave Ctrl-C to the driver, which then stops them."""
    from multiprocessing import resource_tracker

    import loky.backend.resource_tracker  # importing loky also registers its way of starting processes

    if not os.access(".", os.X_OK):  # each would die on entering it. No relative path could work there anyway
        os.chdir("/")
    if os.name != "posix":
        yield
        return
    for tracker in (resource_tracker, loky.backend.resource_tracker):  # the start of each would lift the block below
        tracker.ensure_running()
    blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked_before)


def _set_up_child(parent: int) -> None:
    """It dies with its parent."""
    gc.set_threshold(RARE_COLLECTION)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
