"""A time limit on one item. Dask has none, and a hung thread cannot be stopped, so the worker is."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

PROCESS = uuid.uuid4().hex
LOOK_EVERY = 0.25  # seconds

_deadlines: dict[int, float] = {}  # of each thread that is being watched


@dataclass(frozen=True)
class Watchdog:
    driver: str = field(default_factory=lambda: PROCESS)

    @property
    def armed(self) -> bool:
        """Never in the process that made it, which is the user's own."""
        return self.driver != PROCESS

    @contextmanager
    def watching(self, seconds: float) -> Iterator[None]:
        if self.armed:
            _start_watch()
            _deadlines[threading.get_ident()] = time.monotonic() + seconds
        try:
            yield
        finally:
            _deadlines.pop(threading.get_ident(), None)


@cache
def _start_watch() -> None:
    """One thread for the process, since starting one for each photo takes as long as rejecting it."""

    def watch() -> None:
        while all(time.monotonic() < deadline for deadline in list(_deadlines.values())):
            time.sleep(LOOK_EVERY)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
