"""Get the fitted part of a method's `describe`, before extraction: from a model, or from the source."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from cvi_batch.cluster.fanout import Batch, batches_of, fan_out
from cvi_batch.cluster.progress import tracked
from cvi_batch.cluster.runners import Runner
from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays
from cvi_batch.learning.threads import one_thread
from cvi_batch.methods.base import FIT, Method
from cvi_batch.sources.items import Item, digest
from cvi_batch.sources.reading import Reader, content_hash
from cvi_batch.storage.model import load_model

Encoder = tuple[Arrays, list[str]]  # with the pixel hashes of this source's photos that it saw


def borrowed_encoder(method: Method) -> Encoder | None:
    if method.encoder_source in (None, FIT):
        return None
    lender = load_model(str(method.encoder_source)).method
    if lender.name != method.name or not lender.encoder:
        raise InputError(f"The model {method.encoder_source} has no encoder for {method.name}.")
    return lender.encoder, []


def fitted_encoder(runner: Runner, reader: Reader, items: Sequence[Item]) -> Encoder:
    if share := reader.method.encoder_share:
        items = [item for item in items if digest(item.patient.casefold() or item.image) % 1000 < 1000 * share]
    batches = batches_of(items, 8)
    found = tracked(fan_out(runner, Examples(reader), batches, reader.blame), batches, "Preparing the encoder")
    examples = dict(sorted((pair for pairs in found for pair in pairs), key=lambda pair: pair[0]))
    with nullcontext() if share else one_thread():  # a network needs every core
        return reader.method.fit_encoder(list(examples.values())), list(examples)


@dataclass(frozen=True)
class Examples:
    reader: Reader

    def __call__(self, batch: Batch[Item]) -> list[tuple[str, Any]]:
        """A bad photo is passed over here. Extraction will give it its row."""
        found = (self._example(item) for item in batch.items)
        return [pair for pair in found if pair and pair[1] is not None]

    def _example(self, item: Item) -> tuple[str, Any] | None:
        example = self.reader.method.encoder_example
        return self.reader.attempt(item, lambda photo: (content_hash(photo), example(photo, item.label))).value
