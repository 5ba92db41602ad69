import csv
import io
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cvi_batch.imaging.drawing import draw_leg

QUICK = {"selection": False}


def need(present, what):
    """Skip on a bare machine. In CI, where everything is installed, a skip would hide a fault."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@cache
def leg(band=1, seed=900):
    return draw_leg(band, seed)


def encode(pixels, format="JPEG", **options):
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    file = io.BytesIO()
    image.save(file, format, **({"quality": 95} if format == "JPEG" else {}) | options)
    return file.getvalue()


def jpeg(band=1, seed=900):
    return encode(leg(band, seed).pixels)


def folder_of(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def uploads(count):
    """File names and contents of different legs, of every band in turn."""
    return {f"leg{n:03d}.jpg": jpeg(n % 5 + 1, 900 + n // 5) for n in range(count)}


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def scores(out):
    rows = read_csv(Path(out, "scores.csv"))
    by_image = {row["image"]: row for row in rows}
    assert len(by_image) == len(rows)
    return by_image


def grades(out):
    """The rows of scores, less what names the run or the source."""
    return {
        image: {name: value for name, value in row.items() if name not in ("source", "run_id")}
        for image, row in scores(out).items()
    }
