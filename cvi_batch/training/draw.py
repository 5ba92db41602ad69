"""Write drawn legs as a labelled source, so that the product can be tried without data."""

import io
import logging

import numpy as np
from PIL import Image

from cvi_batch.errors import InputError
from cvi_batch.imaging.canvas import HEIGHT, WIDTH
from cvi_batch.imaging.grid import Grid, coverage
from cvi_batch.sources.cvi_layout import SIZES
from cvi_batch.storage import files
from cvi_batch.synthetic.drawing import draw_leg

log = logging.getLogger(__name__)


def draw(out: files.PathLike, *, per_band: int = 8, seed: int = 0) -> str:
    """Draw legs of each of the five bands, with patch labels, in the CVI data set's layout."""
    url = files.url_of(out)
    if files.names_in(url) and not files.exists(f"{url}/DRAWN.txt"):
        raise InputError(f"{url} holds other files. Drawn legs must not be mixed with real photos.")
    files.write(f"{url}/DRAWN.txt", "These legs are drawn by code. They are not photos of patients.\n")
    for band in range(1, 6):
        for number in range(per_band):
            leg, name = draw_leg(band, seed * 100_000 + number), f"{band}/drawn-{number:04d}"
            picture = io.BytesIO()
            Image.fromarray(leg.pixels).save(picture, "PNG", compress_level=1)
            _write_if_changed(f"{url}/imagedata/{name}.png", picture.getvalue())
            for size in SIZES:
                shown = coverage(leg.finding, Grid(WIDTH, HEIGHT, size).boxes)
                patches = np.flatnonzero(shown >= min(0.7, shown.max())) + 1
                chosen = np.random.default_rng(number).permutation(patches)[:20]
                _write_if_changed(f"{url}/imagePatch-labels{size}/{name}.txt", "\n".join(map(str, chosen)).encode())
    log.info(
        "Drew %d legs in %s. They are not photos, so figures from them say nothing about patients.", 5 * per_band, url
    )
    return url


def _write_if_changed(url: str, data: bytes) -> None:
    """A file written again would be extracted and scored again."""
    if not files.exists(url) or files.read(url) != data:
        files.write(url, data)
