"""Workers that can read a source's photos, describe them, and write any output."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from cvi_batch.cluster.bags import Check
from cvi_batch.cluster.connect import Scheduler, check_scheduler, connect, is_this_machine
from cvi_batch.cluster.runners import Runner
from cvi_batch.methods.abilities import made_ready
from cvi_batch.methods.base import Method
from cvi_batch.storage.reach import check_source, output_check
from cvi_batch.waiting import Deadline


def ready_to_run(method: Method, scheduler: Scheduler, workers: int | None) -> Method:
    """Check what can be checked before anything is written. A cluster's workers are checked when it is reached."""
    check_scheduler(scheduler, workers)
    return made_ready(method) if is_this_machine(scheduler) else method


@contextmanager
def workers_for(
    method: Method,
    source: str,
    output: str | None,
    batches: int,
    scheduler: Scheduler,
    workers: int | None,
    deadline: Deadline,
) -> Iterator[Runner]:
    light = method.equipped(encoder=None, people=())  # a check needs neither, and is sent to each worker
    with output_check(output) if output else nullcontext() as check_output:
        checks: list[Check] = [partial(check_source, source), *filter(None, [check_output]), partial(made_ready, light)]
        with connect(scheduler, workers, batches, deadline, checks, on_gpu=method.equipment.on_gpu) as runner:
            yield runner
