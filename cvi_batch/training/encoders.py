"""Get the fitted part of a method's `describe`, before extraction: from a model, or from the source."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from cvi_batch.cluster.bags import Bag, batches_of
from cvi_batch.cluster.fan_out import fan_out
from cvi_batch.cluster.runners import Runner
from cvi_batch.errors import InputError
from cvi_batch.learning.threads import one_thread
from cvi_batch.methods.abilities import EncoderPlan, encoder_plan
from cvi_batch.methods.base import Method
from cvi_batch.sources.items import Item
from cvi_batch.sources.reading import Reading, Upload, content_hash, decode, read
from cvi_batch.storage.model import load_model
from cvi_batch.storage.seen import Seen, is_in_share, name_hashes

BATCH_SIZE = 8


class Encoder(NamedTuple):
    fitted: Any
    seen: Seen  # of this source's photos


class Example(NamedTuple):
    content: str
    lesson: Any


def borrowed_encoder(method: Method) -> Encoder | None:
    if method.equipment.encoder:  # a finished model's. Whom it has seen is then known only by the rule that chose them
        return Encoder(method.equipment.encoder, Seen([], None))
    plan = encoder_plan(method)
    if not (plan and plan.lender):
        return None
    lender = load_model(plan.lender).method
    if lender.name != method.name or not lender.equipment.encoder:
        raise InputError(f"The model {plan.lender} has no encoder for {method.name}.")
    return Encoder(lender.equipment.encoder, Seen([], []))


def fitted_encoder(plan: EncoderPlan, runner: Runner, run: Reading, items: Sequence[Item]) -> Encoder:
    if share := plan.patient_share:
        items = [item for item in items if is_in_share(item.patient.id if item.patient else item.image, share)]
    found = fan_out(runner, gather_examples, run, batches_of(items, BATCH_SIZE), "Preparing the encoder", run.blame)
    lessons = dict(sorted(found, key=lambda example: example.content))  # once each, in an order that never changes
    is_fine_tuning = bool(share)  # which needs every core
    with nullcontext() if is_fine_tuning else one_thread():
        fitted = plan.fit(list(lessons.values()))
    names = {name for item in items if is_fine_tuning for name in name_hashes(item.image, item.patient)}
    return Encoder(fitted, Seen(list(lessons), sorted(names)))


def gather_examples(photos: Bag) -> Bag:
    """A bad photo is passed over here. Extraction will give it its row."""
    return photos.map(read).map(decode).map(example_of).filter(bool)


def example_of(upload: Upload[Reading]) -> Example | None:
    plan = encoder_plan(upload.run.method)
    if plan and upload.photo:
        with upload.working():
            lesson = plan.example(upload.photo, upload.item.label)
            return None if lesson is None else Example(content_hash(upload.photo), lesson)
    return None
