"""A model on the photos that people really take: its misses and its false alarms, side by side.

These sets guided the design, so the figures are development estimates. The folders of `everyday_scenes`, `not_legs`
and `open_ulcer`, and skin tone, are model-labelled. An alarm is the urgency `ulcer` or `severe`. A `review` row
counts by its label, and a rejected leg counts as wrong.
"""

import argparse
import os
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from cvi_batch.storage.model import load_model
from tests.oracles.uploads import (
    CROPS,
    LEGS,
    WEB,
    among,
    by_tone,
    count,
    crop_changes,
    explain_agrees,
    scored,
    token_blocks,
    varicose_auc,
    wound_pixels_inside,
)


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
