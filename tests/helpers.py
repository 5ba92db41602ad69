import csv
import io
import logging
import os
import re
import socket
import subprocess
import sys
import tarfile
import time
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image
from typer.testing import CliRunner

from cvi_batch.cli import app
from cvi_batch.imaging.decode import TURNS
from cvi_batch.synthetic.drawing import draw_leg
from cvi_batch.waiting import Deadline

ROOT = Path(__file__).parents[1]
INSTALLED = Path(sys.executable).with_name("cvi-batch")
INTERRUPTIBLE = ["env", "--default-signal"]  # a shell's background job ignores SIGINT, and so would its children
QUICK = {"selection": False}
NO_HURRY = Deadline(hours=1, wait=60)


def need(present, what):
    """Skip on a bare machine. In CI, where everything is installed, a skip would hide a fault."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def command(*arguments, under=(), **options):
    """The installed command, in a process of its own. `under` is a command that sets it up, such as `prlimit`."""
    words = [*under, INSTALLED, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=180, **options)


def cli(*arguments):
    try:
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:
        logging.getLogger("cvi_batch").handlers.clear()


@cache
def leg(band=1, seed=904):
    return draw_leg(band, seed)


def wall(colour):
    light = np.linspace(0.85, 1, 600)[None, :, None]
    return np.clip(light * colour + np.random.default_rng(0).normal(0, 2, (700, 600, 3)), 0, 255).astype(np.uint8)


def encode(pixels, format="JPEG", **options):
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    file = io.BytesIO()
    image.save(file, format, **({"quality": 95} if format == "JPEG" else {}) | options)
    return file.getvalue()


def jpeg(band=1, seed=904):
    return encode(leg(band, seed).pixels)


def folder_of(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def uploads(count):
    """File names and contents of different legs, of every band in turn."""
    return {f"leg{n:03d}.jpg": jpeg(n % 5 + 1, 904 + n // 5) for n in range(count)}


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
        image: {name: value for name, value in row.items() if name not in ("source", "run_id", "first_seen")}
        for image, row in scores(out).items()
    }


def zipped(files, **options):
    """`files` is a dict, or pairs where a name repeats."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", **options) as archive, warnings.catch_warnings(action="ignore"):
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files, compression=""):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def everything_in(folder):
    """All the text in every file, with Parquet and Zarr unpacked, and without pictures, in which any word can occur."""
    texts = []
    for path in Path(folder).rglob("*"):
        if path.suffix == ".parquet":
            texts.append(str(pd.read_parquet(path).drop(columns=["photo", "overlay"], errors="ignore").to_dict()))
        elif path.name == "zarr.json" and "string" in path.read_text() and path.parent.name != "thumbnail":
            texts.append(str(zarr.open_array(path.parent)[:].tolist()))
        elif path.is_file() and not path.name.startswith("c."):
            texts.append(re.sub(r'base64,[^"]+', "", path.read_bytes().decode(errors="replace")))
    return "\n".join(texts)


def labels(out):
    return {image: row["label"] for image, row in scores(out).items()}


def states(out):
    return {image: (row["status"], row["reason"]) for image, row in scores(out).items()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def with_orientation(image, orientation):
    """The pixels as a camera would store them under this EXIF orientation, and the tags."""
    undo = {6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270, **{k: TURNS[k] for k in (2, 3, 4, 5, 7)}}
    tags = Image.Exif()
    tags[0x0112] = orientation
    image = Image.fromarray(image)
    return image.transpose(undo[orientation]) if orientation > 1 else image, tags


def drawn_people(folder):
    """A folder of figures made of boxes, outlined by part. All have bare legs but the last."""
    for number, legs in enumerate((1, 1, 1, 4)):
        parts = np.zeros((800, 400), np.uint8)
        parts[40:140, 165:235] = parts[330:430, 95:125] = 2
        parts[140:470, 130:270] = 4
        for left in (140, 210):
            parts[470:720, left : left + 50] = legs
            parts[720:770, left - 5 : left + 55] = 5
        rng = np.random.default_rng(number)
        colours = rng.uniform(30, 220, (7, 3))
        colours[1:3] = np.array([220, 170, 140]) * rng.uniform(0.5, 1)
        pixels = (colours[parts] + rng.normal(0, 4, (800, 400, 1))).astype(np.uint8)
        folder_of(folder, {f"photos/{number}.jpg": encode(pixels), f"parts/{number}.png": encode(parts, "PNG")})
    return folder
