"""Patients, sides and dates, from paths and from manifests."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvi_batch import InputError
from cvi_batch.sources.patterns import Pattern
from tests.helpers import folder_of, read_csv, tarred, zipped
from tests.review.clinic import PATTERN, legs, photos

IDS = st.text("abXY019_-. é()[]+", min_size=1, max_size=12)


@given(
    IDS, st.dates().filter(lambda day: 2000 < day.year < 2099), st.sampled_from(["left", "R"]), st.sampled_from("/_-")
)
def test_a_path_that_is_made_from_a_pattern_gives_its_patient_or_none(patient, day, side, between):
    pattern = between.join(["{patient}", "{taken}", "{side}.*"])
    fields = Pattern(pattern).fields_of(between.join([patient, str(day), f"{side}.JPG"]))
    assert fields == {"patient": patient, "taken": str(day), "side": side} or (between != "/" and fields is None)


@pytest.mark.parametrize(
    ("pattern", "path", "patient"),
    [
        ("{patient}_{side}.*", "P_7_left.jpg", "P_7"),
        ("{patient}_*", "P_7_1.jpg", None),
        (r"{patient:P_\d+}_*", "P_7_1.jpg", "P_7"),
        ("**/{patient}/*.jpg", "2027/ward/7/A.JPG", "7"),
        ("{patient}/*", "7/deeper/a.jpg", None),
        ("in/{patient}/*", "within/7/a.jpg", None),
    ],
)
def test_a_patient_is_never_a_guess(pattern, path, patient):
    assert (Pattern(pattern).fields_of(path) or {}).get("patient") == patient


@pytest.mark.parametrize(
    ("pattern", "cause"), [("{patinet}/*", "Did you mean"), ("{patient/*", "brace"), ("*", "no field")]
)
def test_a_slip_in_a_pattern_is_named(pattern, cause):
    with pytest.raises(InputError, match=cause):
        Pattern(pattern)


def test_archives_fit_too_a_manifest_comes_first_and_a_misfit_is_still_listed(score, tmp_path):
    source = {
        "a.zip": zipped(photos({"A/2027-01-03/left.jpg": "retake"})),
        "b.tar": tarred(photos({"B/3 Jan 2027/R.jpg": "retake"})),
        "manifest.csv": "path,patient\nwrong/2027-01-03/left.jpg,C\n",
    }
    source |= photos({"wrong/2027-01-03/left.jpg": "retake", "stray.jpg": "retake"})
    for _ in range(2):
        run = score(folder_of(tmp_path / "in", source), tmp_path / "out", pattern=PATTERN)
        assert (run.complete, "stray.jpg" in run.warnings[0]) == (True, True)
        days = {name: row["taken"] for name, row in legs(tmp_path / "out").items()}
        assert days.pop("stray.jpg")
        assert days == dict.fromkeys(["A left", "B right", "C left"], "2027-01-03")
    assert not score(tmp_path / "in", tmp_path / "other", pattern="x/{patient}.png").complete


@pytest.mark.parametrize("in_manifest", [True, False])
def test_ambiguous_dates_are_an_error_until_another_date_or_the_user_settles_them(in_manifest, night, tmp_path):
    def run(dates, *options):
        sent = {f"P{n}/{day}/left.jpg": "retake" for n, day in enumerate(dates)}
        table = "path,patient,Date taken\n" + "".join(f"{path},{path[:2]},{path.split('/')[1]}\n" for path in sent)
        source = folder_of(tmp_path / "in", photos(sent) | ({"manifest.csv": table} if in_manifest else {}))
        return night(source, *options, *([] if in_manifest else ["--pattern", PATTERN]))

    def first_day():
        return next(row["taken"] for row in read_csv(night.out / "legs.csv") if row["patient"] == "P0")

    refused = run(["03.04.2026"])
    assert (refused.exit_code, "'03.04.2026'" in refused.log, "--dates day-first" in refused.log) == (2, True, True)
    assert (run(["03.04.2026"], "--dates", "month-first").exit_code, first_day()) == (0, "2026-03-04")
    assert (run(["03.04.2026", "25.04.2026"]).exit_code, first_day()) == (0, "2026-04-03")
    slip = run(["03.04.2026", "25.04.2026", "31.02.2026"])
    assert (slip.exit_code, slip.found, "'31.02.2026'" in slip.problems[0]) == (3, 3, True)
    assert "Use one order" in run(["03.04.2026", "25.04.2026", "31.02.2026", "04.25.2026"]).log
