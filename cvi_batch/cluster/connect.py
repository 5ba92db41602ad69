"""Reach a scheduler, or start workers that listen on loopback only."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

from cvi_batch.cluster.bags import Check
from cvi_batch.cluster.runners import ALLOCATOR, ChildRunner, Runner, SyncRunner, end_head_start, starting_processes
from cvi_batch.cluster.versions import check_versions, versions
from cvi_batch.errors import InputError, Unavailable
from cvi_batch.redaction import logger
from cvi_batch.waiting import Deadline

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
CERTIFICATES = ("ca.pem", "client.pem", "client.key")
LOCAL_SETTINGS = {
    # The standard library's way of starting a process would run the user's script again in each worker.
    "distributed.worker.multiprocessing-method": "loky",
    # A batch that kills its worker comes straight back to `fan_out`, which knows what to do with it.
    "distributed.scheduler.allowed-failures": 0,
    # A worker keeps no results, so pausing it or spilling would free nothing. It would stay paused for good.
    **{f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")},
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # With every core busy, Dask's watch on itself comes out of the photos' time.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in ALLOCATOR.items()},
}

log = logger(__name__)


@dataclass(frozen=True)
class Remote:
    """A Dask scheduler that is already running, to give as a command's `scheduler`.

    Parameters
    ----------
    address
        Such as `tls://host:8786`.
    tls
        For mutual TLS, the folder that holds `ca.pem`, `client.pem` and `client.key`.

    Examples
    --------
    >>> cluster = cvi_batch.Remote("tls://scheduler:8786", tls="certificates")
    >>> cluster.address
    'tls://scheduler:8786'
    """

    address: str
    tls: str | os.PathLike[str] | None = None


type Scheduler = str | Remote | Client


def is_this_machine(scheduler: Scheduler) -> bool:
    return scheduler in ("local", "sync")


def check_scheduler(scheduler: Scheduler, workers: int | None) -> None:
    if isinstance(scheduler, Remote) and scheduler.tls:
        if not scheduler.address.startswith("tls://"):
            raise InputError(f"Certificates need a scheduler address that starts tls://, not '{scheduler.address}'.")
        for name in CERTIFICATES:
            if not os.access(Path(scheduler.tls, name), os.R_OK):
                raise InputError(f"{Path(scheduler.tls, name)} cannot be read.")
    if isinstance(scheduler, str) and not is_this_machine(scheduler) and ":" not in scheduler:
        raise InputError(f"The scheduler '{scheduler}' is not 'local', 'sync' or an address like tls://host:8786.")
    if workers is not None and workers < 1:
        raise InputError("The number of workers must be at least 1.")


@contextmanager
def connect(
    scheduler: Scheduler,
    workers: int | None,
    batches: int,
    deadline: Deadline,
    checks: Sequence[Check] = (),
    on_gpu: bool = False,
) -> Iterator[Runner]:
    """Somewhere to run so many batches. Workers that we did not start must have our code, and pass the `checks`."""
    if scheduler == "sync" or batches == 0:
        yield SyncRunner(deadline)
    elif scheduler == "local" and batches == 1:
        yield ChildRunner(deadline)
    else:
        end_head_start()
        # Only a cluster should wait for these imports.
        from cvi_batch.cluster.cluster_runner import ClusterRunner
        from cvi_batch.cluster.tls import isolate_connections

        if scheduler == "local":
            with _local_cluster(workers, batches, on_gpu, deadline.wait) as client:
                yield ClusterRunner(client, deadline)
        else:
            with _client(Remote(scheduler) if isinstance(scheduler, str) else scheduler) as client:
                same_code = partial(check_versions, versions())
                runner = ClusterRunner(client, deadline, [same_code, isolate_connections, *checks])
                runner.isolate_connections()
                runner.check_workers()
                yield runner


@contextmanager
def _client(scheduler: Remote | Client) -> Iterator[Client]:
    from distributed import Security

    from cvi_batch.cluster.cluster_runner import TidyClient

    if not isinstance(scheduler, Remote):
        yield scheduler
        return
    address, security = scheduler.address, None
    if scheduler.tls:
        ca, certificate, key = (str(Path(scheduler.tls, name)) for name in CERTIFICATES)
        security = Security(tls_ca_file=ca, tls_client_cert=certificate, tls_client_key=key, require_encryption=True)
    elif not address.startswith("tls://") and not any(host in address for host in (LOOPBACK, "localhost", "[::1]")):
        log.warning("%s has no TLS, so file names and patient ids cross the network in the clear.", address)
    try:
        client = TidyClient(address, security=security, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot use the scheduler {address}. For tls://, give --tls. {error}") from error
    except OSError as error:
        raise Unavailable(f"The cluster at {address} cannot be reached: {error}") from error
    with _without_dasks_tracebacks(), client:
        yield client


@contextmanager
def _without_dasks_tracebacks() -> Iterator[None]:
    """Whichever part of Dask first notices a lost scheduler logs one. The run names that cause in one line."""
    handlers = list(logging.getLogger("distributed").handlers)
    for handler in handlers:
        handler.addFilter(_has_no_traceback)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


@contextmanager
def _local_cluster(workers: int | None, batches: int, on_gpu: bool, wait: float) -> Iterator[Client]:
    import dask
    from distributed import LocalCluster

    from cvi_batch.cluster import capacity
    from cvi_batch.cluster.cluster_runner import TidyClient

    memory = capacity.memory()
    threads = capacity.CORES_OF_A_GPU_WORKER if on_gpu else 1
    workers = min(workers or capacity.default_workers(on_gpu), ceil(batches / threads))
    if workers > (most := capacity.most_workers(on_gpu)):
        log.warning("There is memory for %d workers. With %d, the system may stop some.", most, workers)
    with dask.config.set(LOCAL_SETTINGS):
        try:
            with starting_processes():
                cluster = LocalCluster(
                    n_workers=workers,
                    threads_per_worker=threads,
                    # Under an even share of a small memory, Dask would stop workers on ordinary photos.
                    memory_limit=int(min(max(memory / workers, 2 * capacity.worker_bytes(on_gpu)), memory)),
                    death_timeout=wait,
                    host=LOOPBACK,
                    dashboard_address=f"{LOOPBACK}:0",
                    worker_dashboard_address=f"{LOOPBACK}:0",
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
        except (RuntimeError, TimeoutError) as error:
            raise Unavailable(f"The workers did not start: {error.__cause__ or error}") from error
        with cluster, TidyClient(cluster, set_as_default=False) as client:
            yield client
