"""A time limit on one item. Dask has none, and a hung thread cannot be stopped, so the worker is."""

import faulthandler
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

PROCESS = uuid.uuid4().hex
LOOK_EVERY, LEEWAY = 0.25, 5  # seconds
LONGEST = 10**8  # seconds, that a timer can be set for

_starting = threading.Lock()


@dataclass(frozen=True)
class Watchdog:
    driver: str = field(default_factory=lambda: PROCESS)

    @property
    def armed(self) -> bool:
        """Never in the process that made it, which is the user's own."""
        return self.driver != PROCESS

    @contextmanager
    def watching(self, seconds: float) -> Iterator[None]:
        if not self.armed:
            yield
            return
        with _starting:
            alarm = _alarm()
        alarm.add(time.monotonic() + min(seconds, LONGEST))
        try:
            yield
        finally:
            del alarm.deadlines[threading.get_ident()]


class _Alarm:
    """Ends the process at the earliest deadline. It is faulthandler's, which rings even if a C call holds the GIL.

    To set it for each photo would take as long as rejecting one, so a thread moves it on a few times a second.
    """

    def __init__(self) -> None:
        self.deadlines: dict[int, float] = {}  # of each thread that is being watched
        self.is_set = False
        self.setting = threading.Lock()
        self.nowhere = os.open(os.devnull, os.O_WRONLY)
        threading.Thread(target=self._keep_moving, daemon=True).start()

    def add(self, deadline: float) -> None:
        with self.setting:
            self.deadlines[threading.get_ident()] = deadline
            if not self.is_set:
                self._set()

    def _keep_moving(self) -> None:
        while True:
            time.sleep(LOOK_EVERY)
            with self.setting:
                self._set()

    def _set(self) -> None:
        deadlines = list(self.deadlines.values())
        self.is_set = bool(deadlines)
        if not deadlines:
            faulthandler.cancel_dump_traceback_later()
        elif (time_left := min(deadlines) - time.monotonic()) > 0:
            # Late enough for an item that finishes just in time to be seen to have done so.
            faulthandler.dump_traceback_later(time_left + LEEWAY, exit=True, file=self.nowhere)
        else:
            os._exit(1)


@cache
def _alarm() -> _Alarm:
    return _Alarm()
