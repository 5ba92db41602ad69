"""Whether held-out legs keep their label when they are turned, mirrored, recompressed, relit or moved."""

import argparse
import io
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image

from cvi_batch.errors import Rejected
from cvi_batch.evaluation.folds import make_splits
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.leg import leg_mask
from cvi_batch.imaging.photo import Photo
from cvi_batch.storage.samples import prepare
from cvi_batch.storage.store import Store
from cvi_batch.synthetic.backdrops import backdrop
from tests.oracles.uploads import count


def changes(photo, rng):
    """One leg, as other photos of it."""
    pixels, mask = photo.pixels, leg_mask(photo)
    square = np.pad(pixels, ((25, 25), (250, 250), (0, 0)))
    yield "turned by a right angle", np.rot90(pixels, rng.integers(1, 4))
    turn = cv2.getRotationMatrix2D((375, 375), rng.uniform(0, 360), 1)
    yield "turned by any angle", cv2.warpAffine(square, turn, (750, 750), flags=cv2.INTER_CUBIC)
    yield "mirrored", pixels[:, ::-1]
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=70)
    yield "recompressed", decode(file.getvalue(), 1024).pixels
    yield "lit differently", np.clip(pixels * rng.uniform(0.7, 1.15) * rng.uniform(0.93, 1.07, 3), 0, 255)
    room = np.clip(backdrop(rng, square.shape[:2]), 0, 255)
    yield "on another background", np.where(np.pad(mask, ((25, 25), (250, 250)))[..., None], square, room)


def held_out_stability(url, fold, seed):
    """For a model fitted without one third of the legs: whether each change keeps each of their labels."""
    cv2.setNumThreads(1)
    store = Store(url)
    method, samples = prepare(store, {})
    photos, images = samples.photos(), store.dataset.image.values
    test = make_splits(photos, images[photos.rows], 1, 3, seed)[fold].test
    fitted = method.fit(samples[~np.isin(samples.groups, samples.groups[np.isin(samples.rows, test)])], seed)

    def label(pixels):
        try:
            _, prediction = method.grade(fitted, Photo(np.ascontiguousarray(pixels, np.uint8)), samples.classes)
        except Rejected:
            return None
        return prediction.probabilities.argmax()

    rows = []
    for row in test:
        photo = decode(Path(store.source, images[row]).read_bytes(), 1024)
        first = label(photo.pixels)
        for name, pixels in changes(photo, np.random.default_rng([seed, row])):
            rows.append((name, first is not None and label(pixels) == first))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default="out/cvi-deep/features.zarr", help="as jobs/cvi-deep.toml makes it")
    parser.add_argument("--thirds", type=int, default=2, choices=(1, 2, 3), help="of the legs, held out in turn")
    parser.add_argument("--seed", type=int, default=5309)
    arguments = parser.parse_args()
    thirds = range(arguments.thirds)
    runs = Parallel(-1)(delayed(held_out_stability)(arguments.store, third, arguments.seed) for third in thirds)
    kept = pd.DataFrame([row for run in runs for row in run], columns=["change", "kept"])
    for name, part in [*kept.groupby("change", sort=False), ("any change", kept)]:
        print(f"Held-out legs that keep their label, {name}: {count(part.kept)}")


if __name__ == "__main__":
    main()
