"""The real photos, scored as they are and after known changes. Tests and `benchmarks.uploads` both read these rows."""

import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image
from sklearn.metrics import roc_auc_score

import cvi_batch
from cvi_batch.errors import Rejected
from cvi_batch.features.backbone import Backbone
from cvi_batch.imaging.photo import resize
from cvi_batch.storage.model import load_model
from tests.oracles import wounds

WEB = ["normal", "varicose", "clinic_normal", "clinic_varicose"]
LEGS = [*WEB, "open_ulcer", "no_clear_open_ulcer", "dressed", "healthy_in_shoes"]
PROBABILITIES = ["p_mild", "p_moderate", "p_severe"]
CROPS = {"top and left": np.s_[3:, 3:], "bottom and right": np.s_[:-3, :-3]}
# Individual typology angles, as photographed. Shade lowers them, so "darker" includes dimly lit skin.
DARKER, DARKEST = 10, -30
CLOSEST_CALLS = 14


def real_photos(data):
    """A row for each photo: its `path`, its `group`, and whether its skin is `darker`."""
    listed = pd.concat(
        pd.read_csv(data / name / "manifest.csv").assign(folder=name)
        for name in ("leg_photos_web", "leg_ulcers_medetec", "ankle_ulcers_fuseg")
    )
    rows = [
        {"path": data / row.folder / row.path, "group": row.path.split("/")[0], "darker": row.darker_skin == "yes"}
        for row in listed.itertuples()
    ]
    rows += [{"path": path, "group": path.parent.name} for path in sorted(data.glob("everyday_scenes/*/*"))]
    return rows + [{"path": path, "group": "not_legs"} for path in sorted(data.glob("not_legs/*/*"))]


def altered(photo, number, real_wounds, folder):
    """The photo's own row, then one for each picture that is made from it."""
    pictures, group = {}, photo["group"]
    if group in WEB:
        pixels = wounds.read(photo["path"]).pixels
        pictures = {name: pixels[crop] for name, crop in CROPS.items()}
    elif group in ("healthy_in_shoes", "tattoos"):
        pixels = wounds.read(photo["path"]).pixels
        shin = wounds.find_shin(pixels, np.random.default_rng(number), whole_person=group != "tattoos")
        photo = photo | {"darker": shin.skin_angle < DARKER, "darkest": shin.skin_angle < DARKEST}
        wound = real_wounds[number % len(real_wounds)]
        pictures = {f"{group}, wound {share}": wounds.blend(pixels, shin, wound, share) for share in (0.5, 0.25)}
    rows = [photo]
    for name, picture in pictures.items():
        path = folder / f"{number} {name}.png"
        Image.fromarray(picture).save(path, compress_level=1)
        rows.append(photo | {"path": path, "group": name, "original": photo["path"]})
    return rows


def scored(data, model):
    """The rows of scores of every real and altered photo, from one run of `score`."""
    with tempfile.TemporaryDirectory() as work:
        real_wounds, folder = wounds.real_wounds(data), Path(work)
        made = Parallel(-1)(
            delayed(altered)(photo, number, real_wounds, folder) for number, photo in enumerate(real_photos(data))
        )
        pd.DataFrame([row for rows in made for row in rows]).to_csv(folder / "all.csv", index=False)
        cvi_batch.score(folder / "all.csv", folder / "out", model=model)
        rows = pd.read_csv(folder / "out/scores.csv").set_index("path")
        # Parsing a CSV can lose a last digit.
        exact = pd.read_parquet(folder / "out/current.parquet").set_index("image")
    rows.update(exact.filter(regex="^(p|share)_"))
    is_alarm = rows.urgency.isin(["ulcer", "severe"])
    return rows.assign(alarm=is_alarm, darker=rows.darker.eq(True), darkest=rows.darkest.eq(True))


def count(flags):
    return f"{int(flags.sum())} of {len(flags)} ({flags.mean():.1%})"


def among(rows, *groups):
    return rows[rows.group.isin(groups)]


def by_tone(rows):
    yield from (("all", rows), ("lighter skin", rows[~rows.darker]), ("darker skin", rows[rows.darker]))
    if rows.darkest.any():
        yield "the darkest of those", rows[rows.darkest]


def varicose_auc(rows):
    varicose = rows.group.str.endswith("varicose")
    return roc_auc_score(varicose, (1 - rows.p_mild).fillna((~varicose).astype(float)))


def crop_changes(rows, crop):
    """For each web photo: whether the crop changes its label, and the most that it moves a probability."""
    after = among(rows, crop).set_index("original")
    before = rows.loc[after.index]
    moved = (after[PROBABILITIES] - before[PROBABILITIES]).abs().max(axis=1)
    return after.label.fillna("") != before.label.fillna(""), moved


def explain_agrees(rows, model):
    """On the closest calls, whether `explain` gives each value that `score` gave."""
    web = among(rows, *WEB)
    agrees = []
    with tempfile.TemporaryDirectory() as work:
        for path in web[PROBABILITIES].max(axis=1).nsmallest(CLOSEST_CALLS).index:
            explained = cvi_batch.explain(path, f"{work}/page.html", model=model)
            del explained["image"]  # the manifest names it by its whole path
            row = web.loc[path]
            agrees.append(all(pd.isna(row[k]) if value is None else row[k] == value for k, value in explained.items()))
    return pd.Series(agrees)


def token_blocks(paths, model):
    """The backbone's work on each photo: tokens, the class token included, times the blocks that they pass."""
    loaded, tokens, work = load_model(model), Backbone.tokens, []

    def counted(backbone, pixels, wanted, depths):
        work[-1] += (wanted.sum() + 1) * max(depths)
        return tokens(backbone, pixels, wanted, depths)

    with patch.object(Backbone, "tokens", counted):
        for path in paths:
            work.append(0)
            try:
                loaded.assess(wounds.read(Path(path)))
            except Rejected:
                continue
    return pd.Series(work, paths)


def wound_pixels_inside(data, model):
    """The share of FUSeg's outlined wound pixels that lie within the leg that the model finds."""
    method, inside, total = load_model(model).method, 0, 0
    for photo, wound in wounds.real_wounds(data):
        inside += (resize(method.locate(photo).mask, photo.size) > 0.5)[wound].sum()
        total += wound.sum()
    return inside / total
