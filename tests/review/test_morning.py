"""A morning's work in Chromium: by mouse at a desk, by touch on a phone, and by keyboard alone."""

import shutil
from contextlib import contextmanager
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

import cvi_batch
from tests.helpers import folder_of, leg, read_csv
from tests.review.clinic import legs, open_legs, photos, reviewing

HOSTILE = "<img src=x onerror=alert(1)>"
MANIFEST = f"""path,patient,side,taken,phone,patient's note
a1.jpg,Ann,left,2027-01-01,555 0101,
a2.jpg,Ann,left,2027-01-03,555 0101,It weeps {HOSTILE}
a3.jpg,Ann,left,2027-01-03,555 0101,
b.jpg,{HOSTILE},right,2027-01-03,555 0102,
c.jpg,Cy,left,2027-01-03,555 0103,
d.jpg,Di,left,2027-01-03,555 0104,
"""
KINDS = {"a1.jpg": "mild", "a2.jpg": "ulcer", "a3.jpg": "severe", "b.jpg": "ulcer", "c.jpg": "retake", "d.jpg": "mild"}
EVERYONE = ["Patient Ann, left leg", f"Patient {HOSTILE}, right leg", "Patient Cy, left leg", "Patient Di, left leg"]
SCREENS = {
    "desk": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture(scope="module")
def scored(model, tmp_path_factory):
    home = folder_of(tmp_path_factory.mktemp("morning"), photos(KINDS) | {"m.csv": MANIFEST})
    cvi_batch.score(home / "m.csv", home / "out", model=model, scheduler="sync")
    return home


@pytest.fixture
def out(scored, tmp_path):
    return shutil.copytree(scored / "out", tmp_path / "out")


@contextmanager
def opened(browser, out, screen="desk"):
    """It checks that no page asks for anything from elsewhere, or raises an error."""
    with reviewing(out) as server, browser.new_context(**SCREENS[screen]) as context:
        page, faults = context.new_page(), []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        own = (f"http://127.0.0.1:{server.port}/", "data:")
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(server.url)
        yield page
    assert faults == []


def assert_lists(page, names):
    expect(page.locator(".entry h3")).to_have_text(names)


@pytest.mark.parametrize("screen", SCREENS)
def test_a_morning(browser, out, screen):
    with opened(browser, out, screen) as page:

        def press(role, name):
            target = page.get_by_role(role, name=name).first
            with page.expect_navigation():
                target.tap() if screen == "phone" else target.click()
            assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["viewport"]["width"]

        assert "token" not in page.url
        assert_lists(page, EVERYONE)
        expect(page.locator(".entry").first).to_contain_text("Got worse")
        expect(page.locator(".entry").first).to_contain_text("It weeps")
        expect(page.get_by_role("alert")).to_have_count(0)
        page.get_by_placeholder("Your name").fill("Zoë; N")

        press("link", "Patient Ann")
        latest, earlier = (visit.bounding_box() for visit in page.locator(".visit").all())
        assert (latest["y"], page.locator(".visit img").count()) == (earlier["y"], 3)
        words = page.inner_text("main")
        assert all(shown in words for shown in (f"It weeps {HOSTILE}", "555 0101", "Fri 1 Jan 2027", "Sun 3 Jan 2027"))
        assert ".jpg" not in words

        press("link", "Enlarge")
        assert page.evaluate("large.naturalHeight") == len(leg(5).pixels)
        press("link", "Show outlines")
        page.reload()
        assert page.get_attribute("#large", "src").endswith("overlay.jpg")
        press("link", "Hide outlines")
        assert page.get_attribute("#large", "src").endswith("large.jpg")
        press("link", "Back to the leg")

        page.get_by_label("Your grade").select_option("Severe")
        page.get_by_label("Note").fill("Healed scar. Booked.")
        press("button", "Done")
        assert_lists(page, EVERYONE[1:])
        press("button", "Reopen")
        expect(page.locator("li")).to_contain_text(["Reopened.", "Healed scar. Booked."])
        press("button", "Done")

        press("link", "1 Mild")
        page.reload()
        assert_lists(page, EVERYONE[3:])
        press("button", "Done")
        expect(page.locator("main")).to_contain_text("Nothing here is waiting")

        page.get_by_role("searchbox").fill(" ann")
        press("button", "Find")
        assert_lists(page, EVERYONE[:1])
        press("link", "Retakes")
        expect(page.locator("tbody tr")).to_contain_text(["Move closer"])
        press("link", "Call list")
        expect(page.locator("tbody tr")).to_contain_text(["555 0102", "555 0103"])
        page.emulate_media(media="print")
        assert (page.is_visible("header"), page.pdf().count(b"/Type /Page\n")) == (False, 1)
    assert open_legs(out) == {f"{HOSTILE} right": "ulcer", "Cy left": "retake"}
    assert [legs(out)["Ann left"][f"decided_{name}"] for name in ("label", "by")] == ["severe", "Zoë; N"]


def test_a_morning_by_keyboard(browser, out):
    with opened(browser, out) as page:

        def go(*keys):
            for key in keys[:-1]:
                page.keyboard.press(key)
            with page.expect_navigation():
                page.keyboard.press(keys[-1])

        go("j", "j", "k", "Enter")
        go("j", "Enter")
        go("o")
        assert page.get_attribute("#large", "src").endswith("overlay.jpg")
        go("j")
        expect(page.locator("h1")).to_contain_text("Photo 2 of 3")
        go("Escape")
        for key in ("d", "Shift+Tab", "Shift+Tab"):
            page.keyboard.press(key)
        page.keyboard.type("don't judge")
        go("Tab", "Tab", "Enter")
        expect(page.locator(":focus")).to_have_text(EVERYONE[1])
        go("d", "Enter")
        assert_lists(page, EVERYONE[2:])
        go("/", "D", "i", "Enter")
        go("j", "d", "Enter")
    assert open_legs(out) == {"Cy left": "retake"}
    assert read_csv(out / "decisions.csv")[0]["note"] == "don't judge"


def test_a_double_click_closes_one_leg(browser, out):
    with opened(browser, out) as page:
        with page.expect_navigation():
            page.get_by_role("button", name="Done").first.click()
        page.get_by_role("button", name="Done").first.dispatch_event("click", {"detail": 2})
        page.wait_for_timeout(500)
        assert_lists(page, EVERYONE[1:])


def test_a_night_that_is_overdue_or_failed_is_said_plainly(browser, score, scored, out, set_clock):
    set_clock(str(datetime.now() - timedelta(hours=31)))
    score(scored / "m.csv", out)
    with opened(browser, out) as page:
        expect(page.get_by_role("alert")).to_contain_text(["overdue"])
        with pytest.raises(cvi_batch.InputError):
            score(scored / "gone", out)
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text(["overdue", "failed"])
        assert str(scored) not in page.inner_text("body")
        assert_lists(page, EVERYONE)
