"""Reach a scheduler, or start one that listens on loopback only."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, TypeAlias

from cvi_batch.errors import InputError, Unavailable

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client"
LOOPBACK = "127.0.0.1"
LOCAL_SETTINGS = {
    # A batch that kills its worker comes straight back to `fan_out`, which knows what to do with it.
    "distributed.scheduler.allowed-failures": 0,
    # Dask's default hands every freed array back to the system, which makes NumPy much slower.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 128 * 2**20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 * 2**20,
    "distributed.worker.profile.enabled": False,
}


def check_scheduler(scheduler: Scheduler, workers: int | None) -> None:
    if isinstance(scheduler, str) and scheduler not in ("local", "sync") and ":" not in scheduler:
        raise InputError(
            f"The scheduler '{scheduler}' is not 'local', 'sync' or an address like tls://host:8786."
        )
    if workers is not None and workers < 1:
        raise InputError("The number of workers must be at least 1.")


@contextmanager
def connect(scheduler: Scheduler, workers: int | None, tasks: int) -> Iterator["Client | None"]:
    """A client, or None for the synchronous scheduler. No more workers are started than there are tasks."""
    if not isinstance(scheduler, str):
        yield scheduler
    elif scheduler == "sync" or not tasks:
        yield None
    else:
        with _local(workers, tasks) if scheduler == "local" else _remote(scheduler) as client:
            yield client


@contextmanager
def _remote(address: str) -> Iterator["Client"]:
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except ValueError as error:
        raise InputError(f"'{address}' is not a scheduler's address: {error}") from error
    except OSError as error:
        raise Unavailable(f"The cluster at {address} cannot be reached: {error}") from error
    with client:
        yield client


@contextmanager
def _local(workers: int | None, tasks: int) -> Iterator["Client"]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    with (
        dask.config.set(LOCAL_SETTINGS),
        _main_not_imported_by_workers(),
        LocalCluster(
            n_workers=min(workers or CPU_COUNT, tasks),
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            worker_dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _main_not_imported_by_workers() -> Iterator[None]:
    """Workers need nothing from the user's script, and one without a `__main__` guard would run again."""
    main = sys.modules["__main__"]
    original, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = original
