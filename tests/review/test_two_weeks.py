"""Two weeks of a clinic's nights and mornings. After each, the open legs are exactly those expected."""

import json
import subprocess
import sys
from textwrap import dedent

from tests.helpers import folder_of, read_csv, scores
from tests.review.clinic import PATTERN, decide, legs, new, open_legs, photo, photos

KILLED_AFTER_ONE_PART = """
    import os, signal, sys, cvi_batch
    from cvi_batch.storage.results import Results
    write = Results.write_part
    Results.write_part = lambda *arguments: (write(*arguments), os.kill(os.getpid(), signal.SIGKILL))
    source, out, model, pattern = sys.argv[1:]
    cvi_batch.score(source, out, model=model, pattern=pattern, batch_size=1, scheduler="sync")
"""


def test_two_weeks(score, model, stricter_model, set_clock, tmp_path):
    out, portal, ward = tmp_path / "out", tmp_path / "portal", tmp_path / "ward"
    expected = {}

    def night(day, uploads=(), source=None, **options):
        set_clock(f"{day} 02:00")
        folder_of(portal, photos(dict(uploads)))
        run = score(source or portal, out, **({} if source else {"pattern": PATTERN}) | options)
        assert run.complete
        assert len(read_csv(out / f"runs/{run.run_id}.csv")) == sum(run.new.values())
        return new(run)

    def done(*names):
        decide(out, "patient,side,done\n" + "".join(f"{name.replace(' ', ',')},yes\n" for name in names))
        for name in names:
            del expected[name]
        assert open_legs(out) == expected

    def now_open(changes=()):
        expected.update(changes)
        assert open_legs(out) == expected

    # Monday. Ann will worsen, Bo will heal, and Cy's photo is of no use.
    first = {"Ann/2027-01-03/left.jpg": "mild", "Bo/2027-01-03/R.jpg": "ulcer", "Cy/2027-01-03/L.jpg": "retake"}
    assert night("2027-01-04", first | {"Di/2027-01-03/left.jpg": "spider"}) == {"ulcer": 1, "retake": 1, "mild": 2}
    now_open({"Ann left": "mild", "Bo right": "ulcer", "Cy left": "retake", "Di left": "mild"})
    assert [(row["patient"], row["reason"]) for row in read_csv(out / "retakes.csv")] == [("Cy", "too_small")]
    done("Ann left", "Di left")

    # Tuesday. A good retake clears its rejection. A milder photo does not close an ulcer that nobody has read.
    night("2027-01-05", {"Cy/4 Jan 2027/left.jpg": "moderate", "Bo/2027-01-04/right.jpg": "severe"})
    now_open({"Cy left": "moderate"})
    assert (read_csv(out / "retakes.csv"), legs(out)["Bo right"]["change"]) == ([], "better")
    done("Bo right", "Cy left")

    # Wednesday is missed. On Thursday, a second source has a manifest with no dates.
    night("2027-01-07", {"Ann/2027-01-05/left.jpg": "moderate"})
    folder_of(ward, {"ed.jpg": photo("mild", "Ed 1"), "list.csv": "path,patient,side\ned.jpg,Ed,left\n"})
    assert night("2027-01-07", source=ward / "list.csv") == {"mild": 1}
    now_open({"Ann left": "moderate", "Ed left": "mild"})
    done("Ann left", "Ed left")

    # Friday's run is killed. Saturday's reports its photos too, and nobody works until Monday.
    folder_of(portal, photos({"Ann/2027-01-07/left.jpg": "severe", "Flo/2027-01-07/left.jpg": "severe"}))
    killed = subprocess.run([sys.executable, "-c", dedent(KILLED_AFTER_ONE_PART), portal, out, model, PATTERN])
    assert killed.returncode == -9
    now_open()
    assert night("2027-01-09") == {"severe": 2}
    assert "never ended" in json.loads((out / "run.json").read_text())["warnings"][0]
    now_open({"Ann left": "severe", "Flo left": "severe"})
    night("2027-01-10", {"Gus/2027-01-09/left.jpg": "severe"})
    assert night("2027-01-11") == {}
    now_open({"Gus left": "severe"})
    assert list(legs(out))[:3] == ["Ann left", "Gus left", "Flo left"]  # the one that got worse, then the newest
    assert [legs(out)["Ann left"][name] for name in ("label", "previous_label", "change")] == [
        "severe",
        "moderate",
        "worse",
    ]
    done("Flo left", "Gus left")

    # Tuesday. The source has moved.
    first_seen = {image: row["first_seen"] for image, row in scores(out).items()}
    portal = portal.rename(tmp_path / "moved")
    assert night("2027-01-12", {"Bo/2027-01-11/right.jpg": "mild"}) == {"mild": 1}
    now_open({"Bo right": "mild"})
    assert all(first_seen.get(row["image"], "2027-01-12") == row["first_seen"] for row in read_csv(out / "scores.csv"))
    done("Bo right")

    # On Wednesday the clock is ten years ahead, and on Thursday twenty behind. Ed's one file is replaced each time.
    for day, kind, before in (("2037-01-13", "moderate", "mild"), ("2007-01-14", "ulcer", "moderate")):
        folder_of(ward, {"ed.jpg": photo(kind, day)})
        assert (night(day, source=ward / "list.csv"), night(day)) == ({kind: 1}, {})
        now_open({"Ed left": kind})
        assert (legs(out)["Ed left"]["previous_label"], legs(out)["Ed left"]["change"]) == (before, "worse")
    done("Ed left")

    # Friday. The manifest has a new column, and spells Ed otherwise.
    folder_of(ward, {"list.csv": "path,Patient ID,side,pain\ned.jpg, ED ,L,7\n"})
    assert night("2027-01-15", source=ward / "list.csv") == {}
    now_open()

    # Saturday. A new model raises Di's grade, and no other.
    assert night("2027-01-16", model=stricter_model) == {}
    now_open({"Di left": "moderate"})
    done("Di left")

    # Sunday. Ann sends an old photo again, under a new date.
    folder_of(portal, {"Ann/2027-01-16/left.jpg": photo("mild", "Ann/2027-01-03/left.jpg")})
    assert night("2027-01-17", model=stricter_model) == {}
    assert open_legs(out) == {"Ann left": "severe"}
    assert legs(out)["Ann left"]["taken"] == "2027-01-07"

    # It can all be made again from the parts and the decisions.
    before = legs(out)
    (out / "worklist/sightings.parquet").write_bytes(b"spoilt")
    assert night("2027-01-18", model=stricter_model) == {}
    assert legs(out) == before
