"""Inputs for the speed benchmarks: legs in composed scenes, at a phone's size and file weight."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.leg import leg_mask
from cvi_batch.synthetic.camera import shoot
from cvi_batch.synthetic.drawing import draw_leg
from cvi_batch.synthetic.scene import Scene


def encode(pixels, format="JPEG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def legs(count, seed):
    """Real legs where CVI_BATCH_DATA has them, else drawn ones."""
    real = sorted(Path(os.environ.get("CVI_BATCH_DATA", "/nowhere")).glob("cvi/*/imagedata/[1-5]/*.bmp"))
    rng = np.random.default_rng(seed)
    for n in range(count):
        if real:
            photo = decode(real[rng.integers(len(real))].read_bytes(), 700)
            yield photo.pixels, leg_mask(photo)
        else:
            leg = draw_leg(n % 5 + 1, seed + n)
            yield leg.pixels, leg.mask


def phone_photos(count, seed, size=(3024, 4032)):
    """Sensor noise brings a JPEG to about 3 MB. Without it, decoding would be unfairly quick."""
    rng = np.random.default_rng(seed)
    grain = rng.normal(0, 3.2, (size[1], size[0], 1)).astype(np.int16)
    for pixels, mask in legs(count, seed):
        scene = shoot(Scene.of(pixels, mask), rng, 1000, harsh=False, cut_out=True).pixels
        upright = scene if scene.shape[0] > scene.shape[1] else np.rot90(scene)
        yield np.clip(cv2.resize(upright, size, interpolation=cv2.INTER_CUBIC) + grain, 0, 255).astype(np.uint8)


def fill(folder, contents, count, suffix):
    """`count` files, which are links to the few that differ. Nothing that we time caches by content."""
    folder.mkdir(parents=True)
    paths = [folder / f"{n:07d}{suffix}" for n in range(count)]
    for n, path in enumerate(paths):
        if n % 50_000 < len(contents):  # a file can have only so many links
            path.write_bytes(contents[n % len(contents)])
        else:
            path.hardlink_to(paths[n - len(contents)])
    return folder
