"""`train --base`, on drawn legs. The clinic here calls spider veins moderate, and the base calls them mild."""

import shutil

import numpy as np
import pandas as pd
import pytest
import zarr

import cvi_batch
from cvi_batch import InputError
from cvi_batch.evaluation import folds
from cvi_batch.training.verdict import HeldOut
from tests.helpers import QUICK, ROOT, cli, leg

BY_BAND = {"1": "mild", "2": "moderate", "3": "moderate", "4": "severe", "5": "severe"}


@pytest.fixture(scope="module")
def clinic(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    cvi_batch.extract(cvi_batch.draw(folder / "legs", per_band=12, seed=5), folder / "s", base=model, scheduler="sync")
    return folder / "s"


@pytest.fixture
def teach(clinic, model, tmp_path):
    """Each photo's label is a function of its band and its number."""

    def teach(label_of, base=model, marks=False, **options):
        store = shutil.copytree(clinic, tmp_path / "s", dirs_exist_ok=True)
        images = zarr.open_array(store / "image")[:]
        labels = [label_of(image.split("/")[1], n) for n, image in enumerate(images)]
        with zarr.config.set({"array.write_empty_chunks": True}):
            zarr.open_array(store / "label")[:] = np.array(labels, images.dtype)
            if not marks:
                zarr.open_array(store / "annotated")[:] = ""
        return cvi_batch.train(store, tmp_path / f"taught {len(list(tmp_path.iterdir()))}", base=base, **options)

    return teach


def urgencies(model):
    return [model.grade(leg(band).pixels)["urgency"] for band in range(1, 6)]


def test_it_learns_the_clinics_line_says_so_and_records_its_base(teach, model, caplog):
    caplog.set_level("INFO")
    base, taught = cvi_batch.load_model(model), teach(lambda band, _: BY_BAND[band])
    assert [one.grade(leg(2).pixels)["label"] for one in (base, taught)] == ["mild", "moderate"]
    assert [urgencies(one)[3:] for one in (base, taught)] == [["severe", "ulcer"]] * 2
    figures = taught.figures
    assert (figures["finding"], figures["images"]) == ("better", 60)
    assert figures["base"]["errors"] - figures["taught"]["errors"] == figures["fixed"] - figures["spoiled"] >= 8
    assert f"the base made {figures['base']['errors']} errors" in caplog.text
    assert [(one["base"], one["base_id"]) for one in taught.taught_on] == [(model.name, base.model_id)]
    assert len(taught.experience.signatures) == 30 + 60


def test_no_held_out_photo_is_among_those_that_teach_its_lesson(teach, monkeypatch):
    taught_from, real = [], cvi_batch.training.teach._with_lesson
    spy = lambda base, examples: taught_from.append({one.group for one in examples}) or real(base, examples)  # noqa: E731
    monkeypatch.setattr("cvi_batch.training.teach._with_lesson", spy)
    teach(lambda band, _: BY_BAND[band], marks=True)
    *by_fold, everyone = taught_from
    assert sorted(group for some in by_fold for group in everyone - some) == sorted(everyone)


def test_patch_labels_teach_too_and_a_taught_model_can_be_taught_again(teach, tmp_path):
    first = teach(lambda band, n: BY_BAND[band] if n % 2 else "", marks=True)
    assert (first.taught_on[0]["images"], len(first.lessons)) == (30, 1)
    assert first.taught_on[0]["parts"] > 40
    second = teach(lambda band, _: BY_BAND[band], base=tmp_path / first.name)
    assert [one["base"] for one in second.taught_on] == ["drawn.safetensors", first.name]
    assert cvi_batch.inspect(tmp_path / second.name)["base"] == first.name
    assert second.figures["images"] == 0  # the first lesson had them all


@pytest.mark.parametrize(
    ("label_of", "finding", "words"),
    [
        (lambda band, n: ("mild", "moderate", "severe")[n * 7 % 11 % 3], "no_gain", "NO GAIN"),
        (
            lambda band, _: {"1": "normal", "2": "C1", "3": "Varicose", "4": "C4a", "5": "ulcer"}[band],
            "no_gain",
            "NO G",
        ),
        (lambda band, _: "moderate" if band == "2" else "", "too_little_data", "two different grades"),
        (lambda band, _: {"2": "moderate", "3": "mild"}.get(band, ""), "too_little_data", "base gets right"),
        (lambda band, n: BY_BAND[band] if n % 8 == 0 else "", "too_little_data", "10 patients"),
    ],
    ids=["random", "nothing to learn", "one grade", "only corrections", "few"],
)
def test_without_a_gain_it_says_so_and_grades_as_its_base(teach, model, caplog, label_of, finding, words):
    taught = teach(label_of)
    assert taught.figures["finding"] == finding
    assert words in caplog.text
    assert "exactly as its base" in caplog.text
    own, base = (one.grade(leg(2).pixels) for one in (taught, cvi_batch.load_model(model)))
    assert own | {"model_id": ""} == base | {"model_id": ""}


def test_labels_that_call_every_ulcer_mild_do_not_switch_off_the_ulcer_tier(teach):
    taught = teach(lambda band, _: (BY_BAND | {"5": "mild"})[band])
    assert taught.lessons
    assert (taught.grade(leg(5).pixels)["label"], urgencies(taught)[4]) == ("severe", "ulcer")


def test_severe_is_left_alone_unless_some_severe_legs_have_no_ulcer(teach):
    for labels, moved in ((BY_BAND, [0, 1, 2]), (BY_BAND | {"4": ""}, [0, 1])):
        assert teach(lambda band, _, labels=labels: labels[band]).lessons[0].classes.tolist() == moved


def test_a_method_with_no_concepts_is_taught_too_and_stays_unfit_for_triage(drawn, clinic, tmp_path):
    paths = sorted(clinic.with_name("legs").glob("imagedata/*/*"))
    pd.DataFrame({"path": paths, "label": [BY_BAND[path.parent.name] for path in paths]}).to_csv(tmp_path / "m.csv")
    cvi_batch.extract(drawn, tmp_path / "first", method="lrpm", scheduler="sync")
    cvi_batch.train(tmp_path / "first", tmp_path / "base")
    cvi_batch.extract(tmp_path / "m.csv", tmp_path / "second", base=tmp_path / "base", scheduler="sync")
    taught = cvi_batch.train(tmp_path / "second", tmp_path / "taught", base=tmp_path / "base")
    assert taught.figures["taught"]["errors"] < taught.figures["base"]["errors"]
    assert (len(taught.lessons), taught.grade(leg(2).pixels)["status"]) == (1, "review")


def test_a_base_of_format_1_can_be_taught_and_given_other_thresholds(clinic, tmp_path, caplog):
    old = ROOT / "tests/released/v1/model.safetensors"
    taught = cvi_batch.train(clinic, tmp_path / "taught", base=old, settings={"thresholds.close_call": 0.4})
    assert (taught.format_version, taught.method.thresholds.close_call) == (2, 0.4)
    assert "no memory" in caplog.text


def test_what_cannot_be_taught_is_refused_with_the_cause(teach, clinic, model, tmp_path):
    with pytest.raises(InputError, match="no grade for the labels 'bruise'"):
        teach(lambda band, _: "bruise" if band == "1" else "mild")
    with pytest.raises(InputError, match="only its thresholds"):
        teach(lambda band, _: BY_BAND[band], settings=QUICK)
    with pytest.raises(InputError, match=r'method="semantic", not "deep-semantic".*--base cvi-deep'):
        cvi_batch.train(clinic, tmp_path / "m", base="cvi-deep")
    with pytest.raises(InputError, match="is the base"):
        cvi_batch.train(clinic, model, base=model)
    assert cli("extract", tmp_path, "--store", tmp_path / "t", "--base", model, "--method", "lrpm").exit_code == 2


@pytest.mark.parametrize(
    ("right", "wrong", "spoiled", "fixed", "finding"),
    [
        (60, 20, 1, 15, "better"),
        (60, 20, 1, 4, "probably_better"),
        (10, 70, 4, 50, "no_gain"),
        (60, 20, 3, 3, "no_gain"),
    ],
)
def test_a_gain_among_corrections_must_not_come_from_spoiling_what_was_right(right, wrong, spoiled, fixed, finding):
    before = np.repeat([0, 1], [right, wrong])
    after = np.repeat([1, 0, 1], [spoiled, right - spoiled + fixed, wrong - fixed])
    truth = np.arange(right + wrong) % 2
    assert verdict(("a", "b"), truth, truth ^ before, truth ^ after).finding == finding


def test_a_gain_on_labels_that_are_noise_is_luck():
    truth = np.arange(60) % 3
    after = np.where(np.arange(60) < 6, truth, 0)
    assert "chance" in verdict(("a", "b", "c"), truth, np.zeros(60, int), after).words


def test_fewer_errors_are_no_gain_if_one_more_severe_leg_passes_unread():
    truth = np.repeat([0, 1, 2], [50, 29, 1])
    before, after = np.repeat([0, 2], [79, 1]), np.repeat([0, 1], [50, 30])
    assert "more severe legs" in verdict(("mild", "moderate", "severe"), truth, before, after).words


def verdict(classes, truth, *answers):
    tested = (folds.Tested(None, given, None, np.full(len(truth), "", object)) for given in answers)
    return HeldOut(classes, truth, np.arange(len(truth)), *tested).verdict()


@pytest.mark.parametrize(
    ("bands", "has_marks", "lack"),
    [("123", True, "has seen no severe leg"), ("12345", False, "cannot look"), ("1234", True, "cannot look")],
)
def test_a_model_that_lacks_a_severity_or_the_ulcer_tier_scores_nothing(
    drawn, tmp_path, caplog, bands, has_marks, lack
):
    source = tmp_path / "in"
    shutil.copytree(drawn, source, ignore=lambda _, names: set(names) & (set("12345") - set(bands)))
    if not has_marks:
        paths = sorted(source.glob("imagedata/*/*"))
        rows = pd.DataFrame({"path": paths, "label": [BY_BAND[path.parent.name] for path in paths]})
        rows.to_csv(source := tmp_path / "list.csv", index=False)
    cvi_batch.extract(source, tmp_path / "s", method="semantic", settings=QUICK | {"scales": 50}, scheduler="sync")
    cvi_batch.train(tmp_path / "s", tmp_path / "m")
    assert f"no triage model: it {lack}" in caplog.text
    assert cvi_batch.inspect(tmp_path / "m")["triage"] is False
    run = cvi_batch.score(drawn / "imagedata", tmp_path / "out", model=tmp_path / "m", scheduler="sync")
    assert run.by_status == {"review": 30}
    assert run.by_reason["limited_model"] > 10
    assert lack in " ".join(run.warnings)
