"""Inputs for the speed benchmarks: legs in composed scenes, at a phone's size and file weight."""

import io
import os
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image

from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.leg import leg_mask
from cvi_batch.imaging.photo import resize_marks
from cvi_batch.sources.entries import Source
from cvi_batch.sources.labels import LabelColumns
from cvi_batch.sources.listing import list_labelled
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


def labelled_photos(folder, count, seed):
    """A manifest of so many different scenes of 1,000 px, with patch labels. Each of the paper's legs is a patient."""
    items = list_labelled(Source(f"{os.environ['CVI_BATCH_DATA']}/cvi"), LabelColumns())[1].items
    order = np.random.default_rng(seed).permutation(len(items))
    folder.mkdir(parents=True)
    jobs = (delayed(_labelled_photo)(items[order[n % len(items)]], folder, n, seed) for n in range(count))
    pd.DataFrame(Parallel(-1)(jobs)).to_csv(folder / "photos.csv", index=False)
    return folder / "photos.csv"


def _labelled_photo(item, folder, number, seed):
    photo = decode(item.file.read(), 700)
    marks = item.raters[0].read(photo).merged() if item.raters else None
    leg = Scene.of(photo.pixels, leg_mask(photo), None if marks is None else resize_marks(marks, photo.size))
    scene = shoot(leg, np.random.default_rng([seed, number]), 1000, harsh=False, cut_out=True)
    (folder / f"{number}.jpg").write_bytes(encode(scene.pixels, quality=92))
    (folder / f"{number}.png").write_bytes(encode(scene.marks, "PNG"))
    return {"path": f"{number}.jpg", "annotation": f"{number}.png", "label": item.label, "patient": item.image}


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
