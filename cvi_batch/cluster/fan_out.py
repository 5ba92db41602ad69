"""Run a chain over batches, and survive the items that kill workers."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from cvi_batch.cluster.bags import Batch, Chain
from cvi_batch.cluster.progress import progress
from cvi_batch.cluster.runners import Runner
from cvi_batch.errors import Unavailable

type Blame[T] = Callable[[T, float], T]  # marks an item that killed its worker after so many seconds
ATTEMPTS = 6
ISOLATE_FROM = 2  # a batch's first loss is mostly bad luck, such as a worker that left
ALONE_FROM = 3  # innocent batches die beside a guilty one, so in the end they go one at a time


def fan_out[T](
    runner: Runner, chain: Chain, shared: Any, batches: Sequence[Batch[T]], doing: str, blame: Blame[T] | None = None
) -> list[Any]:
    """All the chain's results, in no order. It must be safe to run twice. `doing` names the work for its progress."""
    return list(as_they_come(runner, chain, shared, batches, doing, blame))


def as_they_come[T](
    runner: Runner, chain: Chain, shared: Any, batches: Sequence[Batch[T]], doing: str, blame: Blame[T] | None = None
) -> Iterator[Any]:
    """As `fan_out`, for a caller that wants what was finished even if the rest is not.

    A batch that loses its worker is run again. If that happens twice, its items are tried alone, and
    `blame` marks each one that still kills a worker, so that the chain can pass over it.
    """
    with progress(doing, total=sum(len(batch.items) for batch in batches)) as advance:
        for attempt in range(ATTEMPTS):
            if blame and attempt >= ISOLATE_FROM:
                batches = [_isolated(runner, chain, shared, batch, blame) for batch in batches]
            lost = []
            for batch, outcome in runner.run(chain, shared, batches, alone=attempt >= ALONE_FROM):
                if outcome is None:
                    lost.append(batch)
                else:
                    yield from outcome
                    advance(len(batch.items))
            if not lost:
                return
            batches = lost
    raise Unavailable("Workers keep dying. They may be short of memory: try fewer of them.")


def _isolated[T](runner: Runner, chain: Chain, shared: Any, batch: Batch[T], blame: Blame[T]) -> Batch[T]:
    """The batch, after each of its items has had a trial of its own."""
    trials = [Batch(batch.number, [item], trial=True) for item in batch]
    items = []
    start = time.monotonic()
    for trial, outcome in runner.run(chain, shared, trials, alone=True):
        (item,) = trial.items
        items.append(blame(item, time.monotonic() - start) if outcome is None else item)
        start = time.monotonic()
    return replace(batch, items=items)
