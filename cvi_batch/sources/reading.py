"""The first two steps of every chain: `read` a listed photo, and `decode` it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from cvi_batch.clinical import Reason
from cvi_batch.cluster.bags import Element
from cvi_batch.cluster.watchdog import Watchdog
from cvi_batch.errors import InputError, Rejected
from cvi_batch.imaging.decode import decode as decode_bytes
from cvi_batch.imaging.photo import Photo
from cvi_batch.learning.threads import one_thread_for_a_photo
from cvi_batch.limits import Limits
from cvi_batch.methods.base import Method
from cvi_batch.redaction import logger
from cvi_batch.sources.annotations import fitted_to
from cvi_batch.sources.items import Fault, File, Item
from cvi_batch.storage import files
from cvi_batch.synthetic.drawing import draw_leg
from cvi_batch.waiting import Patience

SHORT_LIMIT = 60  # seconds. Under a shorter time limit, loading and compiling could use up the first photo's time

log = logger(__name__)
_warmed_up: set[str] = set()


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What the steps below need. Each command's run adds what its own steps do."""

    method: Method
    limits: Limits = field(default_factory=Limits)
    watchdog: Watchdog = field(default_factory=Watchdog)

    @cached_property
    def patience(self) -> Patience:
        return Patience(self.limits.silence)

    def blame(self, item: Item, seconds: float) -> Item:
        """The item that has killed its worker after so long, with the fault that keeps it from being read again."""
        log.warning("%a stops any worker that reads it.", item.image)
        if seconds < self.limits.seconds:
            return replace(item, fault=Fault.usual(Reason.CRASHED))
        message = f"The file took over {self.limits.seconds:g} seconds to process."
        return replace(item, fault=Fault(Reason.TOO_SLOW, message))


@dataclass
class Upload[R: Reading]:
    """One photo on its way through a worker. Each step fills in more. Once it has a `fault`, steps pass it on."""

    element: Element[Item, R]
    fault: Fault | None = None
    data: bytes = b""
    mask_data: bytes | None = None
    sha256: str = ""
    photo: Photo | None = None
    seconds: float = 0  # of its time limit, used so far

    @property
    def item(self) -> Item:
        return self.element.item

    @property
    def run(self) -> R:
        return self.element.shared

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Whatever goes wrong inside becomes the photo's `fault`."""
        try:
            yield
        except InputError:  # not this photo's doing: every other would fail too
            raise
        except Rejected as rejection:
            self.fault = Fault(rejection.reason, rejection.message)
        except ModuleNotFoundError as error:
            self.fault = Fault(Reason.NEEDS_EXTRA, str(error))
        except OSError as error:
            self.fault = Fault(Reason.UNREADABLE, f"The file could not be read: {error!a}.")
        except Exception as error:
            log.exception("Unexpected error on %a", self.item.image)
            self.fault = Fault(Reason.ERROR, f"An unexpected error stopped this photo: {error!a}.")

    @contextmanager
    def working(self, pictures: int = 1) -> Iterator[None]:
        """As `catching`, on one thread, and within what is left of the time limit for so many pictures."""
        start = time.monotonic()
        time_left = pictures * self.run.limits.seconds - self.seconds
        with self.catching(), self.run.watchdog.watching(time_left), one_thread_for_a_photo():
            yield
        self.seconds += time.monotonic() - start


def read[R: Reading](element: Element[Item, R]) -> Upload[R]:
    item = element.item
    upload = Upload(element, item.fault)
    if not upload.fault:
        with upload.catching():
            upload.data = _fetch(item.file, upload.run)
            upload.sha256 = sha256(upload.data).hexdigest()
            upload.mask_data = _fetch(item.mask, upload.run) if item.mask else None
    return upload


def decode[R: Reading](upload: Upload[R]) -> Upload[R]:
    if not upload.fault:
        _warm_up(upload.run)
        with upload.working():
            photo = decode_bytes(upload.data, upload.run.method.side, upload.run.limits.pixels)
            upload.photo = photo if upload.mask_data is None else _masked(photo, upload.mask_data, upload.run)
    upload.data = b""  # the pixels are all that later steps need
    return upload


def content_hash(photo: Photo) -> str:
    return sha256(photo.pixels.tobytes()).hexdigest()


def _fetch(file: File, run: Reading) -> bytes:
    run.limits.admit_file(file.size)
    if not file.exists:
        raise FileNotFoundError(f"there is no file at {files.shown(file.url)}")
    return run.patience.wait_for(files.network_errors()(file.read))


def _warm_up(run: Reading) -> None:
    if run.watchdog.armed and run.limits.seconds < SHORT_LIMIT and run.method.name not in _warmed_up:
        _warmed_up.add(run.method.name)
        with suppress(Exception):
            run.method.describe(Photo(draw_leg(1, 0).pixels))


def _masked(photo: Photo, data: bytes, run: Reading) -> Photo:
    """The leg is what is opaque in the mask, or else what is light."""
    try:
        drawn = decode_bytes(data, run.method.side, run.limits.pixels)
        level = drawn.pixels.max(2)
        inside = level > level.max() // 2 if drawn.mask is None else drawn.mask
        return replace(photo, mask=fitted_to(photo, inside.astype(np.uint8), "It") > 0)
    except Rejected as rejection:
        raise Rejected(Reason.BAD_MASK, f"The leg mask cannot be used. {rejection.message}") from rejection
