"""A model on the photos that people really take: its misses and its false alarms, side by side.

These sets guided the design, so the figures are development estimates. The folders of `everyday_scenes`, `not_legs`
and `open_ulcer`, and skin tone, are model-labelled. An alarm is the urgency `ulcer` or `severe`. A `review` row
counts by its label, and a rejected leg counts as wrong.
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image
from sklearn.metrics import roc_auc_score

import cvi_batch
from benchmarks import wounds
from cvi_batch.errors import Rejected
from cvi_batch.features.backbone import Backbone
from cvi_batch.imaging.photo import resize
from cvi_batch.storage.model import load_model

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
        exact = pd.read_parquet(folder / "out/current.parquet").set_index(
            "image"
        )  # parsing a CSV can lose a last digit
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
                loaded.grade(wounds.read(Path(path)))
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


def healthy_legs(rows):
    for name, part in by_tone(among(rows, "healthy_in_shoes")):
        yield f"In shoes, {name}: alarms {count(part.alarm)}; scored mild {count(part.urgency == 'mild')}"


def blended_wounds(rows):
    for group, what in (("healthy_in_shoes", "in shoes"), ("tattoos", "tattooed")):
        for share in (0.5, 0.25):
            wounded = among(rows, f"{group}, wound {share}")
            for name, part in by_tone(wounded) if group != "tattoos" else [("all", wounded)]:
                below = count(~part.alarm & (part.urgency != "review"))
                yield f"{share:.0%} of the shin, {what}, {name}: alarms {count(part.alarm)}; below review {below}"


def ulcers(rows):
    for name, part in by_tone(among(rows, "open_ulcer")):
        missed = count((part.status == "scored") & (part.label != "severe"))
        yield f"Open ulcers, {name}: urgency ulcer {count(part.urgency == 'ulcer')}; scored below severe {missed}"
    for name, groups in (("Clinic photos", WEB[2:]), ("Other varicose web legs", ["varicose"])):
        yield f"{name}: urgency ulcer {count(among(rows, *groups).urgency == 'ulcer')}"


def other_things(rows):
    for group in ("covered_legs", "upper_body", "not_legs", "hands", "tattoos", "dressed"):
        part = among(rows, group)
        statuses = f"rejected {count(part.status == 'rejected')}; scored {count(part.status == 'scored')}"
        yield f"{group}: {statuses}; alarms {count(part.alarm)}; {part.reason.value_counts().to_dict()}"


def bare_legs(rows, model, evaluation):
    if evaluation.exists():
        tests = pd.read_csv(evaluation / "predictions.csv")
        severe = tests[tests.truth == "severe"]
        missed = severe.label == "mild"
        yield f"The paper's photos, from {evaluation}: right {count(tests.label == tests.truth)}"
        yield f"Severe called mild {count(missed)}; and scored {count(missed & (severe.status == 'scored'))}"
    else:
        yield f"The paper's photos, as the model file has them, since {evaluation} is not there:"
        yield str(load_model(model).figures)
    web, clinic = varicose_auc(among(rows, *WEB[:2])), varicose_auc(among(rows, *WEB[2:]))
    yield f"Varicose AUC: web {web:.3f}; clinic {clinic:.3f}"
    for name, part in by_tone(among(rows, "normal", "clinic_normal")):
        severe, review = count(part.label == "severe"), count(part.status == "review")
        yield f"Healthy web legs, {name}: severe {severe}; alarms {count(part.alarm)}; review {review}"
    for name, part in (("All legs", among(rows, *LEGS)), ("Web legs", among(rows, *WEB))):
        yield f"{name}: review {count(part.status == 'review')}; rejected {count(part.status == 'rejected')}"


def steadiness(rows, model):
    for crop in CROPS:
        changed, moved = crop_changes(rows, crop)
        yield f"3 px off the {crop}: labels changed {count(changed)}; a probability moved over 0.1 {count(moved > 0.1)}"
    yield f"explain gives the row of score, on the closest calls: {count(explain_agrees(rows, model))}"


def backbone_work(rows, model):
    real = rows[rows.original.isna()]
    halves = Parallel(-1)(delayed(token_blocks)(real.index[start::2], model) for start in (0, 1))
    work = pd.concat(halves)
    for name, part in (("all photos", real), ("all legs", among(real, *LEGS)), ("web legs", among(real, *WEB))):
        yield f"Token-blocks for each photo, {name}: {work[part.index].mean():,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="cvi-deep")
    parser.add_argument("--evaluation", type=Path, default="out/cvi-deep/evaluation", help="from the model's job")
    arguments = parser.parse_args()
    data, model = Path(os.environ["CVI_BATCH_DATA"]).resolve(), arguments.model
    rows = scored(data, model)
    sections = {
        "Healthy legs in everyday scenes": healthy_legs(rows),
        "Real wounds blended into them": blended_wounds(rows),
        "Ulcers": [*ulcers(rows), f"Wound pixels inside the leg: {wound_pixels_inside(data, model):.1%}"],
        "Other things": other_things(rows),
        "Bare legs": bare_legs(rows, model, arguments.evaluation),
        "Steadiness": steadiness(rows, model),
        "The backbone's work": backbone_work(rows, model),
    }
    for number, (heading, lines) in enumerate(sections.items(), 1):
        print(f"{number}. {heading}", *lines, sep="\n   ", flush=True)


if __name__ == "__main__":
    main()
