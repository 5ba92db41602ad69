"""Reach a scheduler, or start workers that listen on loopback only."""

import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from cvi_batch.cluster.runners import ChildRunner, ClusterRunner, Runner, SyncRunner
from cvi_batch.errors import InputError, Unavailable

if TYPE_CHECKING:
    from distributed import Client

LOOPBACK = "127.0.0.1"
# By default every freed array is handed back to the system, which makes NumPy much slower.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 128 * 2**20, "MALLOC_MMAP_THRESHOLD_": 32 * 2**20}
LOCAL_SETTINGS = {
    # A batch that kills its worker comes straight back to `fan_out`, which knows what to do with it.
    "distributed.scheduler.allowed-failures": 0,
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

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Remote:
    """A scheduler's address, and the folder with ca.pem, client.pem and client.key for mutual TLS."""

    address: str
    tls: str | os.PathLike[str] | None = None


Scheduler: TypeAlias = "str | Remote | Client"


def check_scheduler(scheduler: Scheduler, workers: int | None) -> None:
    if isinstance(scheduler, Remote) and scheduler.tls:
        if not scheduler.address.startswith("tls://"):
            raise InputError(f"Certificates need a scheduler address that starts tls://, not '{scheduler.address}'.")
        for name in ("ca.pem", "client.pem", "client.key"):
            if not os.access(Path(scheduler.tls, name), os.R_OK):
                raise InputError(f"{Path(scheduler.tls, name)} cannot be read.")
    if isinstance(scheduler, str) and scheduler not in ("local", "sync") and ":" not in scheduler:
        raise InputError(f"The scheduler '{scheduler}' is not 'local', 'sync' or an address like tls://host:8786.")
    if workers is not None and workers < 1:
        raise InputError("The number of workers must be at least 1.")


@contextmanager
def connect(scheduler: Scheduler, workers: int | None, tasks: int, ready: Callable[[], None]) -> Iterator[Runner]:
    """Somewhere to run `tasks` tasks. Workers that we did not start must each pass `ready` first."""
    if scheduler == "sync" or not tasks:
        yield SyncRunner()
    elif scheduler == "local":
        with _main_not_imported_by_workers(), _child() if tasks == 1 else _local(workers, tasks) as runner:
            yield runner
    else:
        with _client(Remote(scheduler) if isinstance(scheduler, str) else scheduler) as client:
            runner = ClusterRunner(client, ready)
            runner.check_workers()
            yield runner


@contextmanager
def _client(scheduler: "Remote | Client") -> Iterator["Client"]:
    from distributed import Client, Security

    if not isinstance(scheduler, Remote):
        yield scheduler
        return
    address, security = scheduler.address, None
    if scheduler.tls:
        ca, certificate, key = (str(Path(scheduler.tls, name)) for name in ("ca.pem", "client.pem", "client.key"))
        security = Security(tls_ca_file=ca, tls_client_cert=certificate, tls_client_key=key, require_encryption=True)
    elif not address.startswith("tls://") and not any(host in address for host in (LOOPBACK, "localhost", "[::1]")):
        log.warning("%s has no TLS, so file names and patient ids cross the network in the clear.", address)
    try:
        client = Client(address, security=security, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot use the scheduler {address}. For tls://, give --tls. {error}") from error
    except OSError as error:
        raise Unavailable(f"The cluster at {address} cannot be reached: {error}") from error
    with client:
        yield client


@contextmanager
def _local(workers: int | None, tasks: int) -> Iterator[Runner]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    with (
        dask.config.set(LOCAL_SETTINGS),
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
        yield ClusterRunner(client)


@contextmanager
def _child() -> Iterator[Runner]:
    """One task needs no cluster, but a photo that crashes the decoder still must not take the driver with it."""
    runner = ChildRunner(_die_with_parent)
    try:
        yield runner
    finally:
        runner.stop()


def _die_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()


@contextmanager
def _main_not_imported_by_workers() -> Iterator[None]:
    """Workers need nothing from the user's script, and one without a `__main__` guard would run again."""
    main = sys.modules["__main__"]
    original, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = original
