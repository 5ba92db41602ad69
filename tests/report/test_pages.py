"""The pages, in headless Chromium."""

import time

import pytest

import cvi_batch
from tests.helpers import QUICK, folder_of, jpeg, uploads

HOSTILE = "<img src=x onerror=alert(1)>\"'&.jpg"


def names(page):
    return page.locator(".entry:visible .name").all_text_contents()


def test_the_worklist_puts_the_most_urgent_first_and_can_be_filtered(show, score, tmp_path):
    score(folder_of(tmp_path / "in", uploads(5) | {HOSTILE: b"?"}), tmp_path / "out")
    page = show(tmp_path / "out/report.html")
    assert names(page)[:4] == ["leg004.jpg", "leg003.jpg", HOSTILE, "leg002.jpg"]
    assert "not a photo" in page.locator(".entry").nth(2).inner_text()
    page.select_option("#urgency", label="Mild")
    assert sorted(names(page)) == ["leg000.jpg", "leg001.jpg"]
    page.fill("#search", "LEG001")
    assert (names(page), page.inner_text("#showing")) == (["leg001.jpg"], "Showing 1 of 6")


def test_a_leg_has_one_entry_and_its_worst_photo_decides(show, score, tmp_path):
    table = "path,patient,side\nleg000.jpg,p,Left\nleg004.jpg,p,L\nleg002.jpg,p,right\nleg001.jpg,p,\n"
    score(folder_of(tmp_path, uploads(5) | {"m.csv": table}) / "m.csv", tmp_path / "out")
    page = show(tmp_path / "out/report.html")
    assert names(page) == ["leg004.jpg", "leg002.jpg", "leg001.jpg"]
    assert page.locator("h3").all_inner_texts() == ["Patient p, left leg", "Patient p, right leg", "Patient p"]
    assert page.locator("form, button").count() == 0


def test_a_saved_report_knows_when_it_has_grown_old(show, score, tmp_path):
    score(folder_of(tmp_path / "in", uploads(1)), tmp_path / "out")
    page = show(tmp_path / "out/report.html")
    assert not page.is_visible("#overdue")
    page.clock.set_system_time(time.time() + 30 * 3600)
    assert show(tmp_path / "out/report.html").is_visible("#overdue")


def test_the_evaluation_shows_curves_columns_and_mistakes(show, drawn, tmp_path):
    photos = sorted(drawn.glob("imagedata/[15]/*.png"))
    lines = [f"{path},{'<i>$a' if (n < 6) != (n == 0) else 'b'},<b>ward{n % 2}" for n, path in enumerate(photos)]
    manifest = folder_of(tmp_path, {"m.csv": "\n".join(["path,label,ward", *lines])}) / "m.csv"
    cvi_batch.extract(manifest, tmp_path / "s", method="lrpm", scheduler="sync")
    metrics = cvi_batch.evaluate(tmp_path / "s", tmp_path / "out", folds=3, repeats=1, scheduler="sync")
    page = show(tmp_path / "out/report.html")
    assert page.locator(".charts img").count() == 4
    assert "b, called <i>$a" in page.locator(".sheet").inner_text()
    page.locator(".sheet img").first.click()
    assert page.is_visible("dialog img")
    assert "<b>ward1" in page.inner_text("body")
    assert metrics["by_column"]["ward"]["<b>ward0"]["images"] == 6


def test_explain_shows_the_mask_and_each_scale(show, model, tmp_path):
    row = cvi_batch.explain(folder_of(tmp_path, {HOSTILE: jpeg(5)}) / HOSTILE, tmp_path / "e.html", model=model)
    page = show(tmp_path / "e.html")
    assert (row["label"], page.inner_text("h1"), page.locator("figure").count()) == ("severe", HOSTILE, 5)


def test_similar_finds_cases_of_the_same_kind(show, store, tmp_path):
    cases = cvi_batch.similar(folder_of(tmp_path, {"a.jpg": jpeg(5)}) / "a.jpg", store, tmp_path / "s.html", count=3)
    assert [case["label"] for case in cases] == ["severe"] * 3
    assert show(tmp_path / "s.html").locator("figure").count() == 4


def test_settings_are_compared_split_by_split(show, store, tmp_path):
    for name, settings in (("a", {"scales": 50}), ("b", {"scales": 50, "vocabulary": 2})):
        cvi_batch.evaluate(store, tmp_path / name, repeats=2, settings=QUICK | settings, scheduler="sync")
    first, second = cvi_batch.compare([tmp_path / "a", tmp_path / "b"], tmp_path / "out")["rows"]
    assert second["differences"]["accuracy"]["mean"] == pytest.approx(second["accuracy"] - first["accuracy"], abs=1e-5)
    assert show(tmp_path / "out/report.html").locator("tr").count() == 3
    cvi_batch.evaluate(store, tmp_path / "b", repeats=2, seed=1, settings=QUICK | {"scales": 50}, scheduler="sync")
    with pytest.raises(cvi_batch.InputError, match="splits"):
        cvi_batch.compare([tmp_path / "a", tmp_path / "b"], tmp_path / "out")
