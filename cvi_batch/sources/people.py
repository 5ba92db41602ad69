"""A folder of full-length photos of healthy people, with their parts outlined, for composing training scenes."""

import io
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

import numpy as np
from PIL import Image

from cvi_batch.clinical import Surface
from cvi_batch.errors import InputError, Rejected, problems_in
from cvi_batch.imaging.decode import decode
from cvi_batch.sources.annotations import fitted_to
from cvi_batch.sources.litter import litter
from cvi_batch.storage import files
from cvi_batch.storage.hashes import digest
from cvi_batch.synthetic.scene import Scene

SIDE = 1024
# The surface of each value in a map of parts. Hair goes with the head.
SURFACES = np.array(
    [
        *(Surface.BACKGROUND, Surface.LEG_SKIN, Surface.OTHER_SKIN, Surface.OTHER_SKIN),
        *(Surface.CLOTHING, Surface.FOOTWEAR, Surface.LEGWEAR),
    ],
    np.uint8,
)
ABOVE_THE_KNEE = 0.62  # of a standing person's height, from the top. Clothing below it hides the leg


@dataclass(frozen=True)
class PeopleFolder(Sequence[Scene]):
    """`photos/NAME.jpg` beside `parts/NAME.png`. It holds only names, so it can travel in a task graph."""

    url: str = ""
    names: tuple[str, ...] = ()

    @classmethod
    def at(cls, url: str) -> Self:
        names = sorted(name for name in files.names_in(f"{url}/photos") if not litter(name))
        if not names:
            raise InputError(f"{files.shown(url)} has no people. It needs the folders photos and parts.")
        outlined = set(files.names_in(f"{url}/parts"))
        if lacking := [name for name in names if _parts_name(name) not in outlined]:
            raise problems_in(files.shown(url), [f"photos/{name} has no parts/{_parts_name(name)}" for name in lacking])
        return cls(url, tuple(names))

    def digest(self) -> str:
        """Which pictures these are, wherever the folder is. Empty for nobody."""
        paths = [path for name in self.names for path in (f"photos/{name}", f"parts/{_parts_name(name)}")]
        checksums = [f"{zlib.crc32(files.read(f'{self.url}/{path}')):08x}" for path in paths]
        return f"{digest(*checksums):016x}" if checksums else ""

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: int) -> Scene:  # type: ignore[override]
        name = self.names[number]
        try:
            photo = decode(files.read(f"{self.url}/photos/{name}"), SIDE)
            outlines = Image.open(io.BytesIO(files.read(f"{self.url}/parts/{_parts_name(name)}")), formats=["PNG"])
            parts = np.asarray(outlines)
            if parts.ndim != 2 or not 0 < parts.max() < len(SURFACES):
                raise ValueError(f"Its parts must be numbers from 0 to {len(SURFACES) - 1}, and not all 0.")
            surfaces = SURFACES[fitted_to(photo, parts.astype(np.uint8), "Its map of parts")]
        except (Rejected, OSError, ValueError, SyntaxError) as error:  # no fault of the leg that is being described
            cause = error.message if isinstance(error, Rejected) else error
            raise InputError(f"The person {name} in {files.shown(self.url)} cannot be used. {cause}") from error
        rows = np.flatnonzero(surfaces.any(1))
        legs = surfaces[rows[0] + int(ABOVE_THE_KNEE * len(rows)) :]
        legs[legs == Surface.CLOTHING] = Surface.LEGWEAR
        return Scene.of(photo.pixels, surfaces)


def _parts_name(photo: str) -> str:
    return f"{PurePosixPath(photo).stem}.png"
