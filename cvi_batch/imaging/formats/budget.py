"""One rule for size: from its header, a reader estimates the memory that a picture needs, and asks before decoding."""

from dataclasses import dataclass

from cvi_batch.clinical import Reason
from cvi_batch.errors import Rejected
from cvi_batch.limits import Limits

# For each pixel of the limit. By default that is 500 MB, which is what the bundled model leaves of a worker's 1 GB.
BYTES_PER_PIXEL = 2


@dataclass(frozen=True)
class Budget:
    most_pixels: float
    file_bytes: int  # which stay in memory meanwhile

    @property
    def most_bytes(self) -> float:
        """A lowered limit is about pixels alone, or it would refuse photos that are well within it."""
        return BYTES_PER_PIXEL * max(self.most_pixels, Limits.pixels)

    def admit(self, size: tuple[int, int], per_pixel: float, file_copies: int = 0) -> None:
        """`per_pixel` is the reader's measured peak, in bytes. `file_copies` are those that it makes of the file."""
        width, height = size
        photo = f"The photo is {width} x {height} px"
        if width * height > self.most_pixels:
            raise Rejected(Reason.TOO_LARGE, f"{photo}. The limit is {self.most_pixels:,.0f} pixels.")
        self.admit_bytes(width * height * per_pixel + file_copies * self.file_bytes, photo)

    def admit_bytes(self, count: float, what: str) -> None:
        if self.file_bytes + count > self.most_bytes:
            need = f"would take over {self.most_bytes / 1e6:,.0f} MB to open"
            raise Rejected(Reason.TOO_LARGE, f"{what}, and {need}. Send a smaller copy, or an ordinary JPEG.")
