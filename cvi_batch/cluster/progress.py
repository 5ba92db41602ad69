"""A progress bar on a terminal, and plain log lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from cvi_batch.redaction import logger

LOG_EVERY = 30  # seconds

log = logger(__name__)


@contextmanager
def progress(doing: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each count of items that are done."""
    if not sys.stderr.isatty():
        yield _Log(doing, total).advance
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
        yield partial(bar.advance, bar.add_task(doing, total=total))


class _Log:
    def __init__(self, doing: str, total: int) -> None:
        self.doing = doing
        self.total = total
        self.done = 0
        self.last_line = time.monotonic()

    def advance(self, count: int) -> None:
        self.done += count
        if self.done == self.total or time.monotonic() - self.last_line > LOG_EVERY:
            log.info("%s: %d of %d", self.doing, self.done, self.total)
            self.last_line = time.monotonic()
