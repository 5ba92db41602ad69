"""The short hashes by which stores and scores know a photo again.

They are stored, so the text that they are taken of is part of the formats. It is spelt out here, and must not change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b


@dataclass(frozen=True)
class Named:
    """A record to hash. Its names are part of the text, and need not follow those in the code."""

    kind: str
    values: Mapping[str, Part]


type Part = str | int | float | Named | Sequence[Part] | None


def digest(*parts: Part) -> int:
    """63 bits, so that it fits a signed integer."""
    return int.from_bytes(blake2b(spelt(parts).encode(), digest_size=8).digest()) >> 1


def spelt(part: Part) -> str:
    if isinstance(part, str):
        return _quoted(part)
    if isinstance(part, tuple):
        return f"({spelt(part[0])},)" if len(part) == 1 else f"({', '.join(map(spelt, part))})"
    if part is None or isinstance(part, int | float):
        return str(part)
    if isinstance(part, list):
        return f"[{', '.join(map(spelt, part))}]"
    if isinstance(part, Named):
        return f"{part.kind}({', '.join(f'{name}={spelt(value)}' for name, value in part.values.items())})"
    raise TypeError(f"A {type(part).__name__} has no fixed spelling.")


def _quoted(text: str) -> str:
    """In ASCII, between single quotation marks unless double ones spare an escape."""
    escaped = text.encode("unicode_escape").decode()
    if "'" not in text:
        return f"'{escaped}'"
    if '"' not in text:
        return f'"{escaped}"'
    return "'" + escaped.replace("'", "\\'") + "'"


def photo_key(source: str, image: str) -> int:
    """Names a photo's row, whatever its bytes."""
    return digest(source, image)
