"""One Chromium for all of the page's tests, and a fresh profile for each."""

import os
import shutil

import pytest

QUIET = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run"),
]


# Not for the session: Playwright's event loop would stay running under the tests that follow.
@pytest.fixture(scope="module")
def browser():
    names = [own] if (own := os.environ.get("WHOWHEN_CHROMIUM")) else ["chromium", "chromium-browser"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no browser at {names[0]}: install Chromium, or name its program in WHOWHEN_CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield running
        running.close()


@pytest.fixture
def tab(browser):
    """It can load files only. A script error, or a request for anything but a page, fails the test."""
    context, faults = browser.new_context(viewport={"width": 1366, "height": 768}), []
    context.route(lambda url: not url.startswith("file:"), lambda route: route.abort())
    context.on("weberror", lambda event: faults.append(event.error))
    context.on(
        "request",
        lambda request: (
            (request.is_navigation_request() and request.url.startswith("file:"))
            or faults.append(request.url)
        ),
    )
    yield context.new_page()
    context.close()
    assert faults == []
