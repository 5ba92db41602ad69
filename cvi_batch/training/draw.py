"""Write drawn legs as a labelled source, so that the product can be tried without data."""

import io
from itertools import product

import numpy as np
from PIL import Image

from cvi_batch.clinical import Concept
from cvi_batch.errors import InputError
from cvi_batch.imaging.canvas import HEIGHT, WIDTH
from cvi_batch.imaging.grid import Grid, coverage
from cvi_batch.redaction import logger
from cvi_batch.sources.cvi_layout import SIZES
from cvi_batch.storage import files
from cvi_batch.synthetic.drawing import draw_leg

log = logger(__name__)


@files.storage_errors()
def draw(out: files.PathLike, *, per_band: int = 8, seed: int = 0) -> str:
    """Draw legs of each of the five bands, with patch labels, in the CVI data set's layout.

    Parameters
    ----------
    out
        A new or empty folder, or one that was drawn before.
    per_band
        How many legs of each band.
    seed
        Another seed gives other legs.

    Returns
    -------
    The folder's full path.

    Examples
    --------
    >>> from pathlib import Path
    >>> len(list(Path(cvi_batch.draw("legs", per_band=2)).rglob("*.png")))
    10
    """
    url = files.url_of(out)
    if files.names_in(url) and not files.exists(f"{url}/DRAWN.txt"):
        raise InputError(f"{files.shown(url)} holds other files. Drawn legs must not be mixed with real photos.")
    files.write(f"{url}/DRAWN.txt", "These legs are drawn by code. They are not photos of patients.\n")
    for concept, number in product(Concept, range(per_band)):
        leg = draw_leg(concept.mark, seed * 100_000 + number)
        name = f"{concept.mark}/drawn-{number:04d}"
        picture = io.BytesIO()
        Image.fromarray(leg.pixels).save(picture, "PNG", compress_level=1)
        _write_if_changed(f"{url}/imagedata/{name}.png", picture.getvalue())
        for size in SIZES:
            _write_if_changed(f"{url}/imagePatch-labels{size}/{name}.txt", _patch_list(leg.finding, size, number))
    legs = len(Concept) * per_band
    log.info("Drew %d legs in %s. They are not photos, so figures from them say nothing about patients.", legs, url)
    return url


def _patch_list(finding: np.ndarray, size: int, seed: int) -> bytes:
    """Up to 20 of the patches that show the finding best, numbered from 1."""
    shown = coverage(finding, Grid(WIDTH, HEIGHT, size).boxes)
    patches = np.flatnonzero(shown >= min(0.7, shown.max())) + 1
    return "\n".join(map(str, np.random.default_rng(seed).permutation(patches)[:20])).encode()


def _write_if_changed(url: str, data: bytes) -> None:
    """A file written again would be extracted and scored again."""
    if not files.exists(url) or files.read(url) != data:
        files.write(url, data)
