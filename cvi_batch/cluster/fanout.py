"""Run a task over batches, and survive the items that kill workers. Knows nothing about photos."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from cvi_batch.cluster.runners import Runner
from cvi_batch.errors import Unavailable

T = TypeVar("T")
R = TypeVar("R")
Blame = Callable[[T, float], T]  # marks an item that killed its worker after so many seconds


@dataclass(frozen=True)
class Batch(Generic[T]):
    number: int
    items: Sequence[T]
    trial: bool = False  # do the work but write nothing, to see whether it kills the worker


def batches_of(items: Sequence[T], size: int) -> list[Batch[T]]:
    return [Batch(number, items[start : start + size]) for number, start in enumerate(range(0, len(items), size))]


def fan_out(
    runner: Runner, task: Callable[[Batch[T]], R], batches: Sequence[Batch[T]], blame: Blame[T] | None = None
) -> Iterator[tuple[Batch[T], R]]:
    """Each batch with its result, as they finish. Tasks must be safe to run twice.

    A batch that loses its worker is run again. If that happens twice, its items are tried alone, and
    `blame` marks each one that still kills a worker, so that the task can pass over it.
    """
    for attempt in range(6):
        if attempt >= 2 and blame:
            batches = [_isolate(runner, task, batch, blame) for batch in batches]
        lost = []
        # Innocent batches die beside a guilty one, so in the end they go one at a time.
        for batch, results in runner.run(task, batches, alone=attempt >= 3):
            if results:
                yield batch, results[0]
            else:
                lost.append(batch)
        if not (batches := lost):
            return
    raise Unavailable("Workers keep dying. They may be short of memory: try fewer of them.")


def _isolate(runner: Runner, task: Callable[[Batch[T]], R], batch: Batch[T], blame: Blame[T]) -> Batch[T]:
    items, start = [], time.monotonic()
    for alone, results in runner.run(task, [Batch(batch.number, [item], trial=True) for item in batch.items], True):
        items.append(alone.items[0] if results else blame(alone.items[0], time.monotonic() - start))
        start = time.monotonic()
    return replace(batch, items=items)
