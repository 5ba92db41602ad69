"""A store -> tests of its method, which is fitted afresh for each split."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvi_batch.clinical import Status
from cvi_batch.cluster.bags import batches_of
from cvi_batch.cluster.connect import Scheduler, connect
from cvi_batch.cluster.fan_out import fan_out
from cvi_batch.errors import InputError, unknown
from cvi_batch.evaluation.catalogue import Catalogue
from cvi_batch.evaluation.folds import Evaluating, make_splits, run_splits
from cvi_batch.evaluation.tests import Tests, Trial
from cvi_batch.learning.targets import Targets
from cvi_batch.methods.abilities import encoder_plan
from cvi_batch.methods.base import Method
from cvi_batch.methods.samples import Samples
from cvi_batch.storage.reach import check_source
from cvi_batch.storage.samples import prepare
from cvi_batch.storage.store import Store
from cvi_batch.waiting import Deadline

PROTOCOLS = {
    "grouped": "Patients and copies of a photo stay on one side of each split, and all fitting is inside it.",
    "published": "LEAKY, for comparison with the paper only: patch labels of the test photos are trained on, "
    "and patients are not kept together. These figures overstate accuracy on new photos.",
}


@dataclass(frozen=True)
class Plan:
    """How to split."""

    protocol: str = "grouped"
    repeats: int = 20
    folds: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise unknown("protocol", self.protocol, PROTOCOLS)
        if self.repeats < 1 or self.seed < 0 or (self.folds is not None and self.folds < 2):
            raise InputError("It takes at least 1 repeat, at least 2 folds, and a seed of 0 or more.")


def trial_of_method(
    store: Store,
    settings: Mapping[str, Any] | None,
    plan: Plan,
    scheduler: Scheduler,
    workers: int | None,
    deadline: Deadline,
) -> Trial:
    method, every_row = prepare(store, settings)
    samples, left_out = photos_to_split(every_row, store, method)
    is_published = plan.protocol == "published"
    if is_published:
        samples = replace(samples, groups=samples.rows)
    splits = make_splits(samples, store.dataset.image.values[samples.rows], plan.repeats, plan.folds, plan.seed)
    with connect(scheduler, workers, len(splits), deadline, [partial(check_source, store.url)]) as runner:
        run = Evaluating(store.url, method, every_row.groups, is_published)
        results = fan_out(runner, run_splits, run, batches_of(splits, 1), "Evaluating")
    results.sort(key=lambda tested: (tested.split.repeat, tested.split.fold))
    tests = Tests(results, every_row.labels, every_row.groups, samples.rows, Targets(samples.classes, method.labels))
    design = asdict(plan) | {"protocol_note": PROTOCOLS[plan.protocol]}
    return Trial(tests, Catalogue.of(store), method, design, left_out)


def photos_to_split(every_row: Samples, store: Store, method: Method) -> tuple[Samples, dict[str, int]]:
    """The photos to split, and how many were left out for each reason.

    A photo that the method refused stays in, and counts as wrong. A file that is no photo does not.
    """
    data = store.dataset
    is_picture = (data.content.values != "") & (data.status.values != Status.FAILED)
    usable = every_row.is_labelled & is_picture & ~every_row.is_view
    why_not = np.where(data.reason.values == "", "unlabelled", data.reason.values)
    plan = encoder_plan(method)
    if plan and plan.patient_share:
        photos = list(zip(store.photos.image.values, store.photos.patient.values, store.patients, strict=True))
        by_name = np.repeat(store.seen_by_encoder.names_any(photos, plan.patient_share), store.rows_per_photo)
        seen_groups = every_row.groups[by_name | np.isin(data.content.values, store.seen_by_encoder.contents)]
        seen = usable & np.isin(every_row.groups, seen_groups)
        why_not[seen] = "seen_by_encoder"
        usable &= ~seen
    if not usable.any():
        raise InputError("No labelled photo is left to test. The encoder has seen them all: lower network_share.")
    return every_row[usable], dict(Counter(why_not[~usable & ~every_row.is_view]))
