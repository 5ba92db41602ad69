"""A progress bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from cvi_batch.cluster.fanout import Batch

T = TypeVar("T")
R = TypeVar("R")
LOG_EVERY = 30  # seconds

log = logging.getLogger(__name__)


def tracked(finished: Iterator[tuple[Batch[T], R]], batches: Sequence[Batch[T]], doing: str) -> Iterator[R]:
    total = sum(len(batch.items) for batch in batches)
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
            line = bar.add_task(doing, total=total)
            for batch, result in finished:
                bar.advance(line, len(batch.items))
                yield result
        return
    done, last = 0, time.monotonic()
    for batch, result in finished:
        done += len(batch.items)
        if done == total or time.monotonic() - last > LOG_EVERY:
            log.info("%s: %d of %d", doing, done, total)
            last = time.monotonic()
        yield result
