"""One rule for size: from its header, a reader estimates the memory that a picture needs, and asks before decoding."""

import ctypes
import sys
from dataclasses import dataclass

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.limits import Limits

# For each pixel of the limit. By default that is 475 MB, which is what the bundled model leaves of a worker's 1 GB.
BYTES_PER_PIXEL = 1.9
LARGE = 64e6  # bytes, which is more than a 12 MP photo takes


@dataclass(frozen=True)
class Budget:
    most_pixels: float
    file_bytes: int  # which stay in memory meanwhile
    held: int = 0  # other bytes that do

    @property
    def most_bytes(self) -> float:
        """A lowered limit is about pixels alone, or it would refuse photos that are well within it."""
        return BYTES_PER_PIXEL * max(self.most_pixels, Limits.pixels)

    def allows(self, size: tuple[int, int], per_pixel: float, file_copies: int = 0) -> bool:
        """`per_pixel` is the reader's measured peak, in bytes. `file_copies` are those that it makes of the file."""
        files = (1 + file_copies) * self.file_bytes + self.held
        return size[0] * size[1] * per_pixel + files <= self.most_bytes

    def admit(self, size: tuple[int, int], per_pixel: float, file_copies: int = 0) -> None:
        """Raises `too_large` for a picture that has too many pixels, or that it does not allow."""
        width, height = size
        photo = f"The photo is {width} x {height} px"
        if width * height > self.most_pixels:
            raise Rejected(Reason.TOO_LARGE, f"{photo}. The limit is {self.most_pixels:,.0f} pixels.")
        if not self.allows(size, per_pixel, file_copies):
            raise self._exceeded_by(f"{photo}, and")
        release_freed_memory(beside=width * height * per_pixel + file_copies * self.file_bytes)

    def holding(self, extra_bytes: int) -> Budget:
        """What is left while a reader keeps this much more of the file."""
        if self.file_bytes + self.held + extra_bytes > self.most_bytes:
            raise self._exceeded_by("The file")
        return Budget(self.most_pixels, self.file_bytes, self.held + extra_bytes)

    def _exceeded_by(self, what: str) -> Rejected:
        need = f"would take over {self.most_bytes / 1e6:,.0f} MB of memory to open"
        return Rejected(Reason.TOO_LARGE, f"{what} {need}. Send a smaller copy, or an ordinary JPEG.")


def release_freed_memory(beside: float) -> None:
    """Before and after holding so many bytes. Workers keep what they free, for speed, and it would add to the peak."""
    if beside > LARGE and sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):  # only glibc has it
            libc.malloc_trim(0)
