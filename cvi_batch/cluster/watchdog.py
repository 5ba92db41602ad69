"""A time limit on one item. Dask has none, and a hung thread cannot be stopped, so the worker is."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

PROCESS = uuid.uuid4().hex


@dataclass(frozen=True)
class Watchdog:
    seconds: float
    driver: str = field(default_factory=lambda: PROCESS)

    @property
    def armed(self) -> bool:
        """Never in the process that made it, which is the user's own."""
        return self.driver != PROCESS

    @contextmanager
    def watching(self, times: int = 1) -> Iterator[None]:
        timer = threading.Timer(min(self.seconds * times, threading.TIMEOUT_MAX), os._exit, [1])
        timer.daemon = True
        if self.armed:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()
