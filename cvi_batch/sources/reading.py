"""From a listed photo to its pixels, the same way for training and at night."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Generic, TypeVar

import numpy as np

from cvi_batch.cluster.connect import Scheduler, check_scheduler
from cvi_batch.cluster.watchdog import Watchdog
from cvi_batch.errors import InputError, Rejected
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.threads import one_numpy_thread
from cvi_batch.limits import Limits
from cvi_batch.methods.base import Method, Runtime
from cvi_batch.sources.annotations import fitted_to
from cvi_batch.sources.folders import file_at
from cvi_batch.sources.items import Fault, File, Item
from cvi_batch.storage import files
from cvi_batch.synthetic.drawing import draw_leg

T = TypeVar("T")
OUTAGE_AFTER, OUTAGE_SECONDS = 3, 30
GPU_THREADS = 8

log = logging.getLogger(__name__)
_warm: set[str] = set()


@dataclass(frozen=True)
class Outcome(Generic[T]):
    sha256: str
    value: T | None = None
    fault: Fault | None = None


@dataclass(frozen=True)
class Reader:
    """Reads and decodes photos within the limits. Whatever goes wrong with one becomes its `fault`."""

    method: Method
    limits: Limits
    watchdog: Watchdog = field(init=False)
    outages: list[float] = field(default_factory=list)  # when the latest reads failed to connect

    def __post_init__(self) -> None:
        object.__setattr__(self, "watchdog", Watchdog(self.limits.seconds))

    def each(self, work: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
        """With a GPU, photos go in threads: while some are decoded, the others reach the backbone as a batch."""
        if self.method.runtime.device == "cpu":
            return list(map(work, items))
        # Held around them all, or the first thread to finish would lift the limit for the others.
        with one_numpy_thread(), ThreadPoolExecutor(GPU_THREADS) as pool:
            return list(pool.map(work, items))

    def attempt(self, item: Item, work: Callable[[Photo], T], times: int = 1) -> Outcome[T]:
        """`work` may take `times` the time limit."""
        if item.fault:
            return Outcome("", fault=item.fault)
        digest = ""
        try:
            digest = sha256(data := self._fetch(item.file)).hexdigest()
            mask = self._fetch(item.mask) if item.mask else None
            self._warm_up()
            with self.watchdog.watching(times), one_numpy_thread():
                photo = decode(data, self.method.side, self.limits.pixels)
                return Outcome(digest, work(photo if mask is None else self._masked(photo, mask)))
        except InputError:  # not this photo's doing: every other would fail too
            raise
        except Rejected as rejection:
            fault = Fault("rejected", rejection.reason, rejection.message)
        except ModuleNotFoundError as error:
            fault = Fault("failed", "needs_extra", str(error))
        except OSError as error:
            fault = Fault("failed", "unreadable", f"The file could not be read: {files.shown(ascii(error))}.")
        except Exception as error:
            log.exception("Unexpected error on %a", item.image)
            fault = Fault("failed", "error", f"An unexpected error stopped this photo: {error!a}.")
        return Outcome(digest, fault=fault)

    def _fetch(self, file: File) -> bytes:
        if file.size > self.limits.file_bytes:
            raise Rejected(
                "too_large", f"The file has {file.size:,} bytes. The limit is {self.limits.file_bytes:,.0f}."
            )
        if not file.version:
            raise FileNotFoundError(f"there is no file at {files.shown(file.url)}")
        # In an outage each read retries for many seconds, and a large night would never end.
        if len(self.outages) >= OUTAGE_AFTER and time.monotonic() - self.outages[-1] < OUTAGE_SECONDS:
            raise ConnectionError("the storage is not answering")
        try:
            with files.network_errors():
                data = file.read()
        except ConnectionError:
            self.outages.append(time.monotonic())
            raise
        self.outages.clear()
        return data

    def _warm_up(self) -> None:
        """Loading and compiling would otherwise count against the first photo's time."""
        if self.watchdog.armed and self.limits.seconds < 60 and self.method.name not in _warm:
            _warm.add(self.method.name)
            with suppress(Exception):
                self.method.describe(Photo(draw_leg(1, 0).pixels))

    def _masked(self, photo: Photo, data: bytes) -> Photo:
        try:
            drawn = decode(data, self.method.side, self.limits.pixels)
            level = drawn.pixels.max(2)
            inside = level > level.max() // 2 if drawn.mask is None else drawn.mask
            return replace(photo, mask=fitted_to(photo, inside.astype(np.uint8), "It") > 0)
        except Rejected as rejection:
            raise Rejected("bad_mask", f"The leg mask cannot be used. {rejection.message}") from rejection

    def blame(self, item: Item, seconds: float) -> Item:
        log.warning("%a stops any worker that reads it.", item.image)
        if seconds >= self.limits.seconds:
            fault = Fault("rejected", "too_slow", f"The file took over {self.limits.seconds:g} seconds to process.")
        else:
            fault = Fault("failed", "crashed", "Reading this file stopped the worker process.")
        return replace(item, fault=fault)


def one_photo(path: files.PathLike) -> Item:
    url = files.url_of(path)
    if not (file := file_at(url)).version:
        raise InputError(f"There is no photo at {files.shown(url)}.")
    return Item(files.shown(url).rpartition("/")[2], file)


def content_hash(photo: Photo) -> str:
    return sha256(photo.pixels.tobytes()).hexdigest()


def local_workers(method: Method, scheduler: Scheduler, workers: int | None) -> int | None:
    """Check that this machine can do the work, if it is the one to. With a GPU, a few threaded workers share it."""
    check_scheduler(scheduler, workers)
    if scheduler in ("local", "sync"):
        method.check_ready()
    return workers or (None if method.runtime.device == "cpu" else -(-(os.cpu_count() or 1) // 4))


def runtime(backbone: files.PathLike | None, device: str = "cpu") -> Runtime:
    return Runtime(files.url_of(backbone) if backbone else None, device)
