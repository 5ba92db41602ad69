"""A model on raw uploads: ulcers, healthy and varicose legs, things that are not legs, and stability.

These sets guided the design, so the figures are development estimates. Their skin-tone, `open_ulcer` and
`not_legs` labels are model-labelled. A `review` row counts by its label and a rejected leg counts as wrong.
"""

import argparse
import io
import os
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image
from sklearn.metrics import roc_auc_score

import cvi_batch
from cvi_batch.errors import Rejected
from cvi_batch.features.weights import load_backbone
from cvi_batch.imaging.backdrops import backdrop
from cvi_batch.imaging.decode import decode
from cvi_batch.imaging.leg import leg_mask
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.methods.deep_describe import locate
from cvi_batch.pipeline.folds import make_splits
from cvi_batch.pipeline.samples import prepare
from cvi_batch.storage.model import load_model
from cvi_batch.storage.store import Store

SETS = ("leg_photos_web", "leg_ulcers_medetec", "ankle_ulcers_fuseg", "not_legs")


def scored(data, model, scheduler="local"):
    with tempfile.TemporaryDirectory() as work:
        rows = pd.concat([pd.read_csv(data / name / "manifest.csv").assign(set=name) for name in SETS])
        rows["group"] = (rows.set + "/" + rows.path.str.split("/").str[0]).where(rows.set != "not_legs", "not_legs")
        rows["path"] = str(data) + "/" + rows.set + "/" + rows.path
        rows[["path", "label", "group", "darker_skin", "wound_mask"]].to_csv(f"{work}/all.csv", index=False)
        cvi_batch.score(f"{work}/all.csv", f"{work}/out", model=model, scheduler=scheduler)
        return pd.read_csv(f"{work}/out/scores.csv")


def count(flags):
    return f"{int(flags.sum())} of {len(flags)} ({flags.mean():.1%})"


def varicose_auc(rows):
    varicose = rows.input_label == "varicose"
    return roc_auc_score(varicose, (1 - rows.p_mild).fillna((~varicose).astype(float)))


def wound_pixels_inside(rows, model):
    inside = total = 0
    for row in rows.itertuples():
        photo = decode(Path(row.path).read_bytes(), 1024)
        wound = np.asarray(Image.open(Path(row.path).parents[1] / row.wound_mask).convert("L")) > 127
        total += wound.sum()
        if row.status != "rejected":
            inside += (resize(locate(photo, model.method.encoder, load_backbone()).mask, photo.size) > 0.5)[wound].sum()
    return inside / total


def report(rows, model):
    ulcers, healthy = (
        rows[rows.group.str.endswith("open_ulcer") & ~rows.group.str.contains("no_clear")],
        rows[rows.input_label == "normal"],
    )
    web, clinic = rows.group.str.startswith("leg_photos_web"), rows.group.str.contains("clinic")
    for name, part in (("all", ulcers), ("darker skin", ulcers[ulcers.darker_skin == "yes"])):
        print(f"Open ulcers, {name}: severe {count(part.label == 'severe')}", end="; ")
        print(f"scored below severe {count((part.label != 'severe') & (part.status == 'scored'))}")
    print(f"Wound pixels inside the leg mask: {wound_pixels_inside(rows.dropna(subset='wound_mask'), model):.1%}")
    print(f"Varicose AUC: clinic {varicose_auc(rows[clinic]):.3f}, rest {varicose_auc(rows[web & ~clinic]):.3f}")
    darker = healthy.darker_skin == "yes"
    for name, part in (("all", healthy), ("lighter skin", healthy[~darker]), ("darker skin", healthy[darker])):
        severe = part.label == "severe"
        print(
            f"Healthy legs, {name}: severe {count(severe)}; also scored {count(severe & (part.status == 'scored'))}",
            end="; ",
        )
        print(f"review {count(part.status == 'review')}")
    for name, part in rows.groupby("group"):
        print(f"{name}: rejected {count(part.status == 'rejected')}; review {count(part.status == 'review')}", end=" ")
        print(part.reason.value_counts().to_dict())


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
    method, photos = method.using(encoder=store.encoder()), samples[samples.views == 0]
    test = make_splits(photos, store.table["image"][photos.rows], 1, 3, seed)[fold].test
    arrays = method.fit(samples[~np.isin(samples.groups, samples.groups[np.isin(samples.rows, test)])], seed)

    def label(pixels):
        try:
            description = method.describe(Photo(np.ascontiguousarray(pixels, np.uint8)))
        except Rejected:
            return None
        return method.predict(arrays, description, samples.classes).probabilities.argmax()

    rows = []
    for row in test:
        photo = decode(Path(store.attributes["source"], store.table["image"][row]).read_bytes(), 1024)
        first = label(photo.pixels)
        for name, pixels in changes(photo, np.random.default_rng([seed, row])):
            rows.append((name, first is not None and label(pixels) == first))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="cvi-deep")
    parser.add_argument(
        "--store", default="out/cvi-deep/features.zarr", help="for stability, as jobs/cvi-deep.toml makes it"
    )
    parser.add_argument(
        "--thirds", type=int, default=2, choices=range(4), help="how many thirds of the legs to hold out in turn"
    )
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    report(scored(Path(os.environ["CVI_BATCH_DATA"]).resolve(), arguments.model), load_model(arguments.model))
    if arguments.thirds:
        runs = Parallel(-1)(
            delayed(held_out_stability)(arguments.store, k, arguments.seed) for k in range(arguments.thirds)
        )
        kept = pd.DataFrame([row for run in runs for row in run], columns=["change", "kept"])
        for name, part in [*kept.groupby("change", sort=False), ("any change", kept)]:
            print(f"Held-out legs that keep their label, {name}: {count(part.kept)}")


if __name__ == "__main__":
    main()
