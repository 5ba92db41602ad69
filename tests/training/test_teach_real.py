"""The default model, taught real photos. `benchmarks.teaching` has the figures."""

import pandas as pd
import pytest

import cvi_batch
from tests.oracles.teaching import open_ulcers, split_by_patient, web_photos


def test_seventy_photos_cut_the_errors_on_other_patients_and_cost_no_ulcer_or_severe_leg(data, backbone, tmp_path):
    lessons, others = split_by_patient(web_photos(data), 70, seed=1)
    known = [*data.glob("cvi/*/imagedata/[45]/*.bmp")][::8]
    severe = pd.concat([open_ulcers(data)[::6], pd.DataFrame({"path": known, "label": "severe"})])
    for name, rows in {"lessons": lessons, "others": others, "severe": severe}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        cvi_batch.extract(tmp_path / f"{name}.csv", tmp_path / name, base="cvi-deep", scheduler="sync")
    cvi_batch.train(tmp_path / "lessons", tmp_path / "taught", base="cvi-deep")

    def measured(store, model):
        return cvi_batch.evaluate(tmp_path / store, tmp_path / "evaluation", model=model, scheduler="sync")

    before, after = (1 - measured("others", model)["accuracy"] for model in ("cvi-deep", tmp_path / "taught"))
    assert after < 0.75 * before
    ulcers = measured("severe", tmp_path / "taught")
    assert (ulcers["left_out"], ulcers["severe_missed"]["not_sent_to_review"]) == ({"trained_on": len(known)}, 0)
    base, taught = map(cvi_batch.load_model, ("cvi-deep", tmp_path / "taught"))
    for path in known[:3]:
        assert taught.grade(path)["p_severe"] == pytest.approx(base.grade(path)["p_severe"], abs=1e-3)
