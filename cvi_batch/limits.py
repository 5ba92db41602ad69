"""What one upload may cost. Each limit is well above what a phone produces."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from cvi_batch.errors import InputError, unknown


@dataclass(frozen=True)
class Limits:
    file_bytes: float = 256e6
    """The size of one photo's file."""
    pixels: float = 250e6
    """The pixels of a JPEG or HEIC. Other formats take far more memory to decode, and get a quarter."""
    expansion: float = 100
    """How many times its own size an archive may hold, once that is over `file_bytes`."""
    seconds: float = 120
    """The time to decode and describe one photo, or to make one of its training views."""


def make_limits(given: Mapping[str, Any] | None) -> Limits:
    names = [field.name for field in fields(Limits)]
    for name, value in (given or {}).items():
        if name not in names:
            raise unknown("limit", name, names)
        if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
            raise InputError(f"The limit {name} must be a number above 0, not {value!r}.")
    return Limits(**{name: float(value) for name, value in (given or {}).items()})
