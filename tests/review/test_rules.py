"""What makes a leg, a visit and a new photo, and what opens and closes them."""

import tempfile
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvi_batch import Unavailable
from cvi_batch.clinical import Urgency
from cvi_batch.review import ledger
from tests.helpers import folder_of, read_csv, scores
from tests.review.clinic import PATTERN, add_run, decide, legs, new, open_legs, photo, photos

ORDER = list(map(str, Urgency))
LEVEL = {"mild": 0, "review": 0, "moderate": 1, "severe": 2, "ulcer": 3}
SENT = st.tuples(st.sampled_from("AB"), st.integers(1, 4), st.sampled_from(ORDER))
NIGHTS = st.lists(
    st.tuples(st.lists(SENT, min_size=1, max_size=4), st.sets(st.sampled_from("AB"))), min_size=1, max_size=3
)


def by_the_definitions(visits):
    """A leg's row. `visits` has, by day, a (night, urgency, is it closed) for each photo."""
    urgency, waiting, levels = {}, [], []
    for day, sent in sorted(visits.items()):
        graded = [kind for _, kind, _ in sent if kind != "retake"]
        urgency[day] = min(graded, key=ORDER.index, default="retake")
        levels += [max(map(LEVEL.get, graded))] if graded else []
    for day, sent in visits.items():
        usable_later = [max(visits[later])[0] for later in visits if later > day and urgency[later] != "retake"]
        is_retaken = urgency[day] == "retake" and any(night >= max(sent)[0] for night in usable_later)
        if not is_retaken and not all(is_closed for *_, is_closed in sent):
            waiting.append(urgency[day])
    step = levels[-1] - levels[-2] if len(levels) > 1 else None
    return {
        "open": "true" if waiting else "false",
        "urgency": min(waiting, key=ORDER.index, default=urgency[max(visits)]),
        "change": "" if step is None else "worse" if step > 0 else "better" if step < 0 else "same",
    }, urgency[max(visits)] == "retake"


@settings(max_examples=25)
@given(NIGHTS)
def test_the_lists_agree_with_the_definitions_written_out_plainly(nights):
    sent = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        for night, (uploads, closed) in enumerate(nights):
            add_run(out, [(f"{night}-{n}", who, "", day, kind) for n, (who, day, kind) in enumerate(uploads)])
            for who, day, kind in uploads:
                sent[who][day].append((night, kind, False))
            for who in closed & set(sent):
                decide(out, f"patient,done\n{who},yes\n")
                for visit in sent[who].values():
                    visit[:] = [(night, kind, True) for night, kind, _ in visit]
            expected = {who: by_the_definitions(visits) for who, visits in sent.items()}
            found = {who: {name: row[name] for name in expected[who][0]} for who, row in legs(out).items()}
            assert found == {who: row for who, (row, _) in expected.items()}
            retakes = {row["patient"] for row in read_csv(out / "retakes.csv")}
            assert retakes == {who for who, (_, needs_one) in expected.items() if needs_one}


def test_no_number_of_old_entries_hides_a_new_one(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "FOLD_ROWS", 100)
    out = tmp_path / "out"
    add_run(
        out, [(f"{n}-{day}", f"old{n}", "", day, kind) for n in range(700) for day, kind in ((1, "mild"), (2, "ulcer"))]
    )
    add_run(out, [(f"u{n}", f"plain{n}", "", 1, "ulcer") for n in range(700)])
    add_run(out, [(kind, f"new-{kind}", "", 3, kind) for kind in ORDER])
    page = (out / "report.html").read_text()
    assert all(f"new-{kind}<" in page for kind in ORDER)
    assert "The other 200 are in legs.csv" in page
    before = legs(out)
    (out / "worklist/sightings.parquet").unlink()
    with patch("os.fsync", side_effect=[None, OSError]), pytest.raises(Unavailable):  # half of it is made again
        decide(out, "patient,done\nold1,\n")
    decide(out, "patient,done\nold1,\n")
    assert legs(out) == before


def test_a_photo_that_comes_before_its_manifest_joins_its_patient_with_its_decision(score, tmp_path):
    source, out = folder_of(tmp_path / "in", photos({"a.jpg": "ulcer", "b.jpg": "severe"})), tmp_path / "out"
    score(source, out)
    decide(out, "image,done\na.jpg,yes\n")
    folder_of(source, {"manifest.csv": "path,patient,side\na.jpg,Ann,left\nb.jpg,Bo,left\n"})
    assert new(score(source, out)) == {}
    assert (list(legs(out)), open_legs(out)) == (["Bo left", "Ann left"], {"Bo left": "severe"})
    assert new(score(source.rename(tmp_path / "moved"), out, site="North")) == {}
    assert [(row["site"], row["open"]) for row in legs(out).values()] == [("North", "true"), ("North", "false")]


def test_a_photo_that_is_moved_to_the_right_patient_is_new_and_open_there(score, tmp_path):
    source, out = (
        folder_of(tmp_path, photos({"a.jpg": "ulcer"}) | {"m.csv": "path,patient\na.jpg,Ann\n"}),
        tmp_path / "o",
    )
    score(source / "m.csv", out)
    decide(out, "patient,done,note\nAnn,yes,Not her leg\n")
    assert new(score(folder_of(source, {"m.csv": "path,patient\na.jpg,Bo\n"}) / "m.csv", out)) == {"ulcer": 1}
    assert [(name, row["open"], row["decided_note"]) for name, row in legs(out).items()] == [("Bo", "true", "")]


def test_the_same_bytes_under_two_patients_are_flagged_but_two_empty_files_are_not(score, tmp_path):
    same = photo("ulcer", 1)
    source, out = folder_of(tmp_path / "in", {"A/1.jpg": same, "C/1.jpg": b"", "D/1.jpg": b""}), tmp_path / "out"
    assert score(source, out, pattern="{patient}/*").warnings == []
    run = score(folder_of(source, {"B/2.jpg": same, "A/copy.jpg": same}), out, pattern="{patient}/*")
    assert (new(run), run.complete) == ({"ulcer": 1}, True)
    assert "under two patients" in run.warnings[0]
    assert {name for name, row in legs(out).items() if row["shared_photo"] == "true"} == {"A", "B"}


def test_one_id_at_two_sites_is_two_legs(score, tmp_path):
    for site, kind in (("North", "ulcer"), ("South", "mild")):
        score(folder_of(tmp_path / site, photos({"7/a.jpg": kind})), tmp_path / "out", site=site, pattern="{patient}/*")
    decide(tmp_path / "out", "site,patient,done\nsouth,7,yes\n")
    rows = read_csv(tmp_path / "out/legs.csv")
    assert [(row["site"], row["open"], row["change"]) for row in rows] == [
        ("North", "true", ""),
        ("South", "false", ""),
    ]


def test_a_second_photo_of_a_closed_day_opens_it_again(score, tmp_path):
    source, out = folder_of(tmp_path / "in", photos({"A/2027-01-03/left.jpg": "mild"})), tmp_path / "out"
    score(source, out, pattern=PATTERN)
    decide(out, "patient,done\nA,yes\n")
    score(folder_of(source, photos({"A/2027-01-03/left 2.jpg": "ulcer"})), out, pattern=PATTERN)
    assert open_legs(out) == {"A left": "ulcer"}


def test_a_photo_that_could_not_be_read_waits_on_the_list_and_is_new_once_it_has_a_grade(score, tmp_path, monkeypatch):
    source, out = (
        folder_of(tmp_path, {"m.csv": "path,patient\na.jpg,A\nb.jpg,B\n", "b.jpg": photo("ulcer", 1)}),
        tmp_path / "o",
    )
    with monkeypatch.context() as patch:
        patch.setattr("cvi_batch.storage.model.Model.assess", lambda *_: 1 / 0)
        assert new(score(source / "m.csv", out)) == {"review": 2}
        assert new(score(source / "m.csv", out)) == {}
    assert open_legs(out) == {"A": "review", "B": "review"}
    decide(out, "patient,done\nA,yes\nB,yes\n")
    assert new(score(folder_of(source, {"a.jpg": photo("mild", 2)}) / "m.csv", out)) == {"ulcer": 1, "mild": 1}
    assert open_legs(out) == {"A": "mild", "B": "ulcer"}


def test_a_moved_manifest_that_lists_archived_photos_opens_nothing(score, tmp_path):
    table = {"m.csv": "path,patient\na.jpg,A\nb.jpg,B\n"}
    source, out = folder_of(tmp_path / "in", photos({"a.jpg": "ulcer", "b.jpg": "mild"}) | table), tmp_path / "out"
    score(source / "m.csv", out)
    decide(out, "patient,done\nA,yes\n")
    (source / "a.jpg").unlink()
    assert new(score(source.rename(tmp_path / "moved") / "m.csv", out)) == {}
    assert open_legs(out) == {"B": "mild"}


def test_a_half_uploaded_file_leaves_no_retake_once_it_is_whole(score, tmp_path):
    whole, out = photo("severe", 1), tmp_path / "out"
    score(folder_of(tmp_path / "in", {"a.jpg": whole[:8000]}), out)
    assert open_legs(out) == {"a.jpg": "retake"}
    score(folder_of(tmp_path / "in", {"a.jpg": whole}), out)
    assert ([row["urgency"] for row in read_csv(out / "legs.csv")], read_csv(out / "retakes.csv")) == (["severe"], [])


def test_first_seen_is_the_day_that_the_bytes_first_came(score, stricter_model, set_clock, tmp_path):
    set_clock("2027-01-04 02:00")
    source = folder_of(tmp_path / "in", photos({"a.jpg": "mild", "b.jpg": "mild"}))
    score(source, tmp_path / "out")
    set_clock("2027-01-09 02:00")
    score(folder_of(source, {"b.jpg": photo("mild", 2)}), tmp_path / "out", model=stricter_model)
    days = {image: row["first_seen"] for image, row in scores(tmp_path / "out").items()}
    assert days == {"a.jpg": "2027-01-04", "b.jpg": "2027-01-09"}
