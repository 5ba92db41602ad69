"""From a listed photo to its pixels, the same way for training and at night."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256

import numpy as np

from cvi_batch.errors import InputError, Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.methods.base import Runtime
from cvi_batch.storage.files import PathLike, url_of
from cvi_batch.storage.items import Fault, Item

log = logging.getLogger(__name__)


@dataclass
class Attempt:
    """One try at one photo. Whatever goes wrong inside `guarded` becomes its `fault`."""

    item: Item
    sha256: str = ""
    fault: Fault | None = None

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except InputError:  # not this photo's doing: every other would fail too
            raise
        except _Known:
            self.fault = self.item.fault
        except Rejected as rejection:
            self.fault = Fault("rejected", rejection.reason, rejection.message)
        except OSError as error:
            self.fault = Fault("failed", "unreadable", f"The file could not be read: {error!a}.")
        except Exception as error:
            log.exception("Unexpected error on %s", self.item.image)
            self.fault = Fault("failed", "error", f"An unexpected error stopped this photo: {error!a}.")

    def load(self, side: int) -> Photo:
        if self.item.fault:
            raise _Known
        data = self.item.file.read()
        self.sha256 = sha256(data).hexdigest()
        photo = decode(data, side)
        return replace(photo, mask=_mask(self.item.mask.read(), photo, side)) if self.item.mask else photo


class _Known(Exception):
    pass


def _mask(data: bytes, photo: Photo, side: int) -> np.ndarray:
    try:
        drawn = decode(data, side)
    except Rejected as rejection:
        raise Rejected("bad_mask", f"The leg mask cannot be used. {rejection.message}") from rejection
    if abs(np.log(drawn.size[0] / drawn.size[1] * photo.size[1] / photo.size[0])) > 0.02:
        raise Rejected("bad_mask", "The leg mask has another shape than the upright photo.")
    level = drawn.pixels.max(2)
    return resize(level > level.max() // 2 if drawn.mask is None else drawn.mask, photo.size)


def content_hash(photo: Photo) -> str:
    return sha256(photo.pixels.tobytes()).hexdigest()


def runtime(backbone: PathLike | None) -> Runtime:
    return Runtime(url_of(backbone) if backbone else None)


def blame(item: Item) -> Item:
    log.warning("%s stops any worker that reads it.", item.image)
    return replace(item, fault=Fault("failed", "crashed", "Reading this file stopped the worker process."))
