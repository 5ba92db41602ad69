"""Time limits. A read from a dead mount never returns and cannot be stopped, so it is left behind on a thread."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any, ClassVar

from cvi_batch.errors import OutOfTime, Unavailable
from cvi_batch.limits import Limits

GRACE = 1800  # seconds after its deadline in which a run has to publish
# After so many reads in a row that got no answer, reads fail at once for so many seconds.
OUTAGE_AFTER, OUTAGE_SECONDS = 8, 30


class Stalled(TimeoutError):
    pass


class _Helper(threading.Thread):
    """Makes one thread's calls. It lasts, since open archives and connections belong to the thread that made them."""

    def __init__(self) -> None:
        super().__init__(name="cvi-batch storage", daemon=True)
        self.calls: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self.answers: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self.last_sign_of_life = 0.0

    def run(self) -> None:
        for function in iter(self.calls.get, None):
            try:
                self.answers.put((function(), None))
            except BaseException as error:
                self.answers.put((None, error))

    def call(self, function: Callable[[], Any], seconds: float) -> tuple[Any, BaseException | None]:
        """Its result, or what it raised."""
        self.last_sign_of_life = time.monotonic()
        self.calls.put(function)
        while (time_left := self.last_sign_of_life + seconds - time.monotonic()) > 0 or not self.answers.empty():
            with suppress(Empty):
                return self.answers.get(timeout=min(max(time_left, 0), threading.TIMEOUT_MAX))
        raise Stalled(f"there was no answer for {seconds:g} seconds")


class _Hire:
    """A helper, which ends when this is dropped: after a stall, or with the thread that it served."""

    def __init__(self) -> None:
        self.helper = _Helper()
        self.helper.start()
        weakref.finalize(self, self.helper.calls.put, None)


_of_this_thread = threading.local()


def within[T](seconds: float, function: Callable[[], T]) -> T:
    """The function's result. Raises `Stalled` if it goes so long without finishing, or calling `still_going`."""
    if still_going():  # the outer limit holds
        return function()
    hire: _Hire | None = vars(_of_this_thread).pop("hire", None)
    if not (hire and hire.helper.is_alive()):  # a forked process has none of its parent's threads
        hire = _Hire()
    result, error = hire.helper.call(function, seconds)
    _of_this_thread.hire = hire
    if error:
        raise error
    return result


def still_going() -> bool:
    """Start the wait of `within` afresh, so that a long job is not taken for a stalled one. False outside it."""
    thread = threading.current_thread()
    if isinstance(thread, _Helper):
        thread.last_sign_of_life = time.monotonic()
    return isinstance(thread, _Helper)


@dataclass
class Patience:
    """For the many reads of one source. One that stalls costs only itself, and an outage does not take all night."""

    seconds: float
    failures: int = 0  # to get an answer, in a row
    last_failure: float = 0

    def wait_for[T](self, function: Callable[[], T]) -> T:
        if self.failures >= OUTAGE_AFTER and time.monotonic() - self.last_failure < OUTAGE_SECONDS:
            raise Stalled("the storage is not answering")
        try:
            result = within(self.seconds, function)
        except Stalled, ConnectionError:
            self.failures += 1
            self.last_failure = time.monotonic()
            raise
        self.failures = 0
        return result

    def map[S, T](self, function: Callable[[S], T], items: Sequence[S], if_stalled: Callable[[S], T]) -> list[T]:
        """As `wait_for` on each, but many times quicker."""
        results: list[T] = []
        while len(results) < len(items):
            done: list[T] = []
            try:
                self.wait_for(partial(_fill, done, function, islice(items, len(results), None)))
                results += done
            except Stalled:
                results += done
                results += map(if_stalled, items[len(results) : len(results) + 1])
        return results


def _fill[S, T](done: list[T], function: Callable[[S], T], items: Iterable[S]) -> None:
    for item in items:
        done.append(function(item))
        still_going()


@dataclass(frozen=True)
class Deadline:
    """When a run has to stop taking on work."""

    hours: float
    wait: float  # seconds, for a cluster that does not answer or has no worker
    start: float = field(default_factory=time.monotonic)
    may_end_process: ClassVar[bool] = False  # only the command line's. A library must not end its user's program

    @property
    def seconds_left(self) -> float:
        return min(max(self.start + 3600 * self.hours - time.monotonic(), 0), threading.TIMEOUT_MAX - GRACE)

    def check(self) -> None:
        if not self.seconds_left:
            raise OutOfTime(f"The run reached its limit of {self.hours:g} hours. The next one will go on from there.")


@contextmanager
def deadline_of(limits: Limits) -> Iterator[Deadline]:
    """A command that is stuck where no wait can be limited ends a while after this, and so lets go of its lock."""
    deadline = Deadline(limits.hours, min(limits.wait, 3600 * limits.hours, threading.TIMEOUT_MAX))
    last_resort = threading.Timer(deadline.seconds_left + GRACE, _end_process, [limits.hours])
    last_resort.daemon = True
    if Deadline.may_end_process:
        last_resort.start()
    try:
        yield deadline
    finally:
        last_resort.cancel()


def _end_process(hours: float) -> None:
    print(f"Error: The run is stuck past its limit of {hours:g} hours, and ends here.", file=sys.stderr, flush=True)
    os._exit(Unavailable.exit_code)
