"""Keep two runs from writing to one folder. Nobody ever has to clear a dead run's lock."""

import json
import os
import random
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cvi_batch.errors import Damaged, Unavailable
from cvi_batch.storage import files
from cvi_batch.storage.owners import hand_over
from cvi_batch.storage.systems import is_remote

LEASE_SECONDS = 120
LONGEST_TURN = 2 * LEASE_SECONDS  # so that a dead holder's lease runs out first
type CheckStillHeld = Callable[[], None]  # raises `Unavailable` if the lock has been lost; call it before publishing


def locked(folder: str) -> AbstractContextManager[CheckStillHeld]:
    files.make_folder(folder)
    return _lease(folder) if is_remote(folder) else _file_lock(folder)


@contextmanager
def in_turn(folder: str) -> Iterator[CheckStillHeld]:
    """As `locked`, for work that is soon over, and so worth waiting for."""
    give_up = time.monotonic() + LONGEST_TURN
    with ExitStack() as stack:
        while True:
            try:
                check = stack.enter_context(locked(folder))
                break
            except Unavailable:
                if time.monotonic() > give_up:
                    raise
                time.sleep(random.uniform(0.005, 0.05))
        yield check


def _busy(folder: str) -> Unavailable:
    return Unavailable(f"Another run is writing to {files.shown(folder)}.")


@contextmanager
def _file_lock(folder: str) -> Iterator[CheckStillHeld]:
    """The system lets go when the process dies."""
    lock = FileLock(f"{folder}/.lock", mode=0o600)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        raise _busy(folder) from None
    with held:
        hand_over(Path(lock.lock_file), Path(lock.lock_file))
        yield lambda: None


def _machine() -> str:
    """Containers can share a host name and still number their processes apart."""
    namespace = Path("/proc/self/ns/pid")
    boot = Path("/proc/sys/kernel/random/boot_id")
    return f"{boot.read_text().strip()} {namespace.readlink()}" if boot.exists() else socket.gethostname()


def _leases_in(folder: str) -> list[str]:
    return [name for name in files.names_in(folder) if name.isdecimal()]


def _is_held(url: str) -> bool:
    import psutil

    try:
        lease = files.read_json(url)
    except FileNotFoundError:  # a newer lease has just replaced it
        return True
    except Damaged:  # its run was killed while writing it. One that is still writing will see our lease, and stop
        return False
    is_known_dead = lease["machine"] == _machine() and not psutil.pid_exists(lease["pid"])
    return lease["until"] > time.time() and not is_known_dead


@contextmanager
def _lease(folder: str) -> Iterator[CheckStillHeld]:
    """Leases are numbered, and the highest rules. Each is created exclusively, so only one run can take over."""
    leases = f"{folder}/.lock"
    older = _leases_in(leases)
    if older and _is_held(f"{leases}/{older[-1]}"):
        raise _busy(folder)
    own = f"{int(older[-1]) + 1 if older else 1:09d}"
    finished = threading.Event()

    def hold(until: float, write: Callable[[str, bytes], None] = files.write) -> None:
        lease = {"machine": _machine(), "pid": os.getpid(), "until": until}
        write(f"{leases}/{own}", json.dumps(lease).encode())

    def check() -> None:
        if _leases_in(leases)[-1:] != [own]:
            raise _busy(folder)

    def renew() -> None:
        while not finished.wait(LEASE_SECONDS / 6):
            with suppress(OSError):
                hold(time.time() + LEASE_SECONDS)

    try:
        hold(time.time() + LEASE_SECONDS, files.create)
    except FileExistsError:
        raise _busy(folder) from None
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        check()
        for name in older:
            files.remove(f"{leases}/{name}")
        yield check
    finally:
        finished.set()
        renewing.join()
        with suppress(OSError):
            hold(until=0)
