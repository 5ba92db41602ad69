import pytest


@pytest.fixture
def show(browser):
    """Opens a page at a phone's width, and checks that it needs nothing else, fits, prints and raises no error."""
    page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request() or request.url.startswith("data:") or faults.append(request.url)
        ),
    )

    def show(path):
        page.goto(path.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.pdf().startswith(b"%PDF")
        return page

    yield show
    page.close()
    assert faults == []
