"""The ways to compute a bag's partitions on one machine without a cluster: here, or in one child process."""

import gc
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any, Protocol

from cvi_batch.cluster.bags import Batch, Chain, Parcel, partitions

Outcomes = Iterator[tuple[Batch[Any], list[Any] | None]]  # each batch with its results, or None if its worker died
# New objects between garbage collections. At the default of 700, they slow a new process's imports.
RARE_COLLECTION = 100_000


class Runner(Protocol):
    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        """As they finish. With `alone`, only one batch is in flight at a time."""


class SyncRunner:
    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        import dask

        for batch, partition in partitions(chain, batches, Parcel(shared)):
            yield batch, dask.get(partition.dask, partition.key)  # `compute` would import all of distributed first


class ChildRunner:
    """For one batch, which is done sooner than a cluster would start. It still cannot take the driver down.

    The child is loky's, since one of the standard library's would run the user's script again.
    """

    def run(self, chain: Chain, shared: Any, batches: Sequence[Batch[Any]], alone: bool) -> Outcomes:
        for batch in batches:
            yield batch, _in_a_child(chain, shared, batch)


def _in_a_child(chain: Chain, shared: Any, batch: Batch[Any]) -> list[Any] | None:
    from loky import ProcessPoolExecutor

    child = ProcessPoolExecutor(1, initializer=_set_up_child, initargs=(os.getpid(),))
    try:
        return child.submit(_here, chain, shared, batch).result()
    except BrokenExecutor:
        return None
    finally:
        child.shutdown(kill_workers=True)


def _here(chain: Chain, shared: Any, batch: Batch[Any]) -> list[Any] | None:
    ((_, outcome),) = SyncRunner().run(chain, shared, [batch], alone=True)
    return outcome


def _set_up_child(parent: int) -> None:
    """It dies with its parent."""
    gc.set_threshold(RARE_COLLECTION)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
