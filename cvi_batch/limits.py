"""What one upload and one run may cost. Each limit is well above what a clinic brings."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from cvi_batch.clinical import Reason
from cvi_batch.errors import InputError, Rejected, unknown


@dataclass(frozen=True)
class Limits:
    file_bytes: float = 256e6
    """The size of one photo's file."""
    pixels: float = 250e6
    """The pixels of one photo. Decoding it may take 1.9 bytes of memory for each, and never less than by default."""
    expansion: float = 100
    """How many times its own size an archive may hold, once that is over `file_bytes`."""
    seconds: float = 120
    """The time to read one photo, and again to grade it or make a training view. Also the wait for a silent source."""
    wait: float = 300
    """The seconds to wait for a cluster that is silent, or has no worker. Raise it for a busy batch queue."""
    hours: float = 20
    """The time for a whole run. `score` then publishes what it has, and the next run goes on from there."""

    def admit_file(self, size: int) -> None:
        if size > self.file_bytes:
            raise Rejected(Reason.TOO_LARGE, f"The file has {size:,} bytes. The limit is {self.file_bytes:,.0f}.")

    @property
    def silence(self) -> float:
        """The seconds to wait for a source. Merely connecting can take a few."""
        return max(self.seconds, 5)

    @property
    def of_a_photo(self) -> dict[str, float]:
        """Those under which a rejection stands."""
        return {name: float(value) for name, value in asdict(self).items() if name not in ("wait", "hours")}


def make_limits(given: Mapping[str, Any] | None) -> Limits:
    names = [field.name for field in fields(Limits)]
    for name, value in (given or {}).items():
        if name not in names:
            raise unknown("limit", name, names)
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise InputError(f"The limit {name} must be a number above 0, not {value!r}.")
    return Limits(**{name: float(value) for name, value in (given or {}).items()})
