"""Run a task over batches, as partitions of a Dask bag. Knows nothing about photos."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from cvi_batch.errors import Unavailable

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
R = TypeVar("R", covariant=True)
WAVE = 256  # batches submitted at a time: a graph of a million items would swamp the scheduler


@dataclass(frozen=True)
class Batch(Generic[T]):
    number: int
    items: Sequence[T]
    trial: bool = False  # do the work but write nothing, to see whether it kills the worker


class Task(Protocol[T, R]):
    def __call__(self, batch: Batch[T]) -> R: ...


def batches_of(items: Sequence[T], size: int) -> list[Batch[T]]:
    return [
        Batch(number, items[start : start + size]) for number, start in enumerate(range(0, len(items), size))
    ]


def fan_out(
    client: "Client | None",
    task: Task[T, R],
    batches: Sequence[Batch[T]],
    blame: Callable[[T], T] | None = None,
) -> Iterator[tuple[Batch[T], R]]:
    """Each batch with its result, as they finish. Tasks must be safe to run twice.

    A batch that loses its worker is run again. If that happens twice, its items are tried alone, and
    `blame` marks each one that still kills a worker, so that the task can pass over it.
    """
    for attempt in range(5):
        if attempt >= 2 and blame:
            batches = [_isolate(client, task, batch, blame) for batch in batches]
        lost = []
        # Innocent batches die beside a guilty one, so in the end they go one at a time.
        for batch, results in _run(client, task, batches, WAVE if attempt < 3 else 1):
            if results:
                yield batch, results[0]
            else:
                lost.append(batch)
        if not (batches := lost):
            return
    raise Unavailable("Workers keep dying. They may be short of memory: try fewer of them.")


def _isolate(client: "Client | None", task: Task[T, R], batch: Batch[T], blame: Callable[[T], T]) -> Batch[T]:
    alone = [Batch(batch.number, [item], trial=True) for item in batch.items]
    items = [
        one.items[0] if results else blame(one.items[0]) for one, results in _run(client, task, alone, 1)
    ]
    return replace(batch, items=items)


def _run(
    client: "Client | None", task: Task[T, R], batches: Sequence[Batch[T]], wave: int
) -> Iterator[tuple[Batch[T], list[R]]]:
    """Each batch with its one result, or with none if its worker died."""
    import dask
    import dask.bag

    # The task holds the model. As a node of the graph it is sent once, and outlives any worker.
    shared = dask.delayed(_Shared(task), traverse=False)

    def partitions(some: Sequence[Batch[T]]) -> list[Any]:
        return (
            dask.bag.from_sequence(some, partition_size=1)
            .map(_apply, shared)
            .to_delayed(optimize_graph=False)
        )

    if client is None:
        for batch in batches:
            yield batch, list(partitions([batch])[0].compute(scheduler="sync"))
        return

    from distributed import KilledWorker, as_completed

    waiting = iter(batches)
    running: dict[Any, Batch[T]] = {}
    finished = as_completed(loop=client.loop)
    try:
        while True:
            if len(running) <= wave // 2 and (some := list(islice(waiting, wave))):
                futures = client.compute(partitions(some))
                running |= dict(zip(futures, some, strict=True))
                finished.update(futures)
            if not running:
                return
            future = next(finished)
            try:
                results = list(future.result())
            except KilledWorker:
                results = []
            future.release()
            yield running.pop(future), results
    finally:
        if running and client.status == "running":
            client.cancel(list(running))


class _Shared:
    """Keeps Dask from looking inside the task, or calling it."""

    def __init__(self, task: Task[Any, Any]) -> None:
        self.task = task


def _apply(batch: Batch[T], shared: _Shared) -> Any:
    import cv2
    from threadpoolctl import threadpool_limits

    # Parallelism comes from workers. One thread also makes results the same on every scheduler.
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            return shared.task(batch)
    finally:
        cv2.setNumThreads(threads)
