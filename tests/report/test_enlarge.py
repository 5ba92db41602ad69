"""Every photo can be enlarged, in Chromium."""

import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import cvi_batch
from tests.helpers import encode, folder_of, leg
from tests.review.test_morning import SCREENS, opened

SIZE = (750, 2100)  # more than the method looks at


@pytest.fixture(scope="module")
def pages(model, stricter_model, store, tmp_path_factory):
    home = folder_of(
        tmp_path_factory.mktemp("pages"), {"in/a.jpg": encode(Image.fromarray(leg(2).pixels).resize(SIZE))}
    )
    cvi_batch.explain(home / "in/a.jpg", home / "explain.html", model=model)
    cvi_batch.similar(home / "in/a.jpg", store, home / "similar.html", count=2)
    for one in (model, stricter_model):
        cvi_batch.score(home / "in", home / "scores", model=one, scheduler="sync")
    cvi_batch.compare([home / "scores"], home / "changes")
    return home


@pytest.mark.parametrize("name", ["explain.html", "similar.html", "changes/report.html", "scores/report.html"])
def test_every_picture_opens_by_keyboard_and_is_in_the_file_once(show, pages, name):
    page = show(pages / name)
    pictures = page.locator("img").all()
    assert len(re.findall("base64,", (pages / name).read_text())) == len(pictures) > 0
    for picture in pictures:
        picture.press("Enter")
        large = page.locator("dialog img")
        assert large.get_attribute("src") == picture.get_attribute("src")
        assert large.bounding_box()["height"] > picture.bounding_box()["height"]
        assert page.is_visible("dialog .warning") == (picture.evaluate("one => one.naturalHeight") == 224)
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(0)
        expect(picture).to_be_focused()


@pytest.mark.parametrize(("name", "screen"), [("explain.html", "desk"), ("similar.html", "phone")])
def test_the_original_opens_by_mouse_and_touch_with_every_pixel(browser, pages, name, screen):
    with browser.new_context(**SCREENS[screen]) as context:
        page = context.new_page()
        page.goto((pages / name).as_uri())
        press = page.tap if screen == "phone" else page.click
        press("figure img")
        press("dialog img")
        box = page.locator("dialog img").bounding_box()
        assert (box["width"], box["height"]) == pytest.approx(SIZE, abs=1)
        press("text=Close")
        expect(page.locator("dialog")).to_have_count(0)


def test_the_served_list_opens_a_photo_by_keyboard_and_escape_comes_back(browser, pages):
    with opened(browser, pages / "scores") as page:
        for keys in (["j", "Shift+Tab", "Enter"], ["z"], ["Escape"]):
            assert page.locator("#large").count() == (keys[0] != "j")
            with page.expect_navigation():
                for key in keys:
                    page.keyboard.press(key)
        expect(page.locator(".entry h3 a")).to_be_focused()


def test_explain_gives_a_wide_photo_room(show, model, tmp_path):
    photo = folder_of(tmp_path, {"a.jpg": encode(np.rot90(leg(5).pixels))}) / "a.jpg"
    cvi_batch.explain(photo, tmp_path / "page.html", model=model)
    page = show(tmp_path / "page.html")
    assert page.locator("img").first.bounding_box()["width"] > 330
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.locator("img").first.bounding_box()["width"] > 700
    assert "signs of an ulcer" in page.inner_text(".account")
