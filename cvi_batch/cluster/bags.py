"""Work as Dask bags: items are the elements, and batches the partitions.

A chain of `map` steps fuses into one task for each partition, through which its items stream one at a time. So what
a step makes never leaves its worker. A step with a second argument from the graph would end that, which is why each
element carries what its steps share.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Dask takes a while to import, and `explain` does without it
    import dask.bag

type Bag = dask.bag.Bag
type Chain = Callable[[Bag], Bag]  # from a bag of `Element`s to one of results
type Check = Callable[[], object]  # raises `InputError` on a worker that cannot do the work
WINDOW = 8  # batches in one bag. A million items never make a large graph

_ready_for: set[str] = set()  # the parcels whose checks this process has passed


@dataclass(frozen=True, eq=False)
class Batch[T]:
    number: int
    items: Sequence[T]
    trial: bool = False  # do the work but write nothing, to see whether it kills the worker

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)


@dataclass(frozen=True)
class Element[T, S]:
    """What the first step of a chain is given."""

    item: T
    shared: S  # the same for the whole run, such as the model
    batch: int = 0
    trial: bool = False


class Parcel:
    """What a run's workers are sent once: what its elements share, and any checks to pass before the first."""

    def __init__(self, shared: Any, checks: Sequence[Check] = ()) -> None:
        self.shared = shared
        self.checks = checks
        self.name = f"parcel-{uuid.uuid4().hex}"

    def __dask_tokenize__(self) -> str:
        return self.name

    def check(self) -> None:
        """Once in each process."""
        if self.name not in _ready_for:
            for check in self.checks:
                check()
            _ready_for.add(self.name)


def batches_of[T](items: Sequence[T], size: int) -> list[Batch[T]]:
    return [Batch(number, items[start : start + size]) for number, start in enumerate(range(0, len(items), size))]


def partitions[T](chain: Chain, batches: Sequence[Batch[T]], parcel: Any) -> Iterator[tuple[Batch[T], Any]]:
    """Each batch, with the `Delayed` of its results. `parcel` is a `Parcel`, or the future of one."""
    import dask.bag

    for window in batched(batches, WINDOW, strict=False):
        name = f"batch-{uuid.uuid4().hex}"  # new, so that a batch that runs again is not taken for the one that failed
        items = dask.bag.Bag({(name, place): batch for place, batch in enumerate(window)}, name, len(window))
        results = chain(items.map_partitions(_elements, parcel))
        for batch, partition in zip(window, results.to_delayed(), strict=True):
            (own_tasks,) = dask.optimize(partition)  # or the whole window would be sent with each
            yield batch, own_tasks


def _elements[T](batch: Batch[T], parcel: Parcel) -> list[Element[T, Any]]:
    parcel.check()  # a worker may have joined since the run began
    return [Element(item, parcel.shared, batch.number, batch.trial) for item in batch]
