"""A headless Chromium that talks to loopback only."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
)


@contextmanager
def browser_page(width=1280, height=900):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=list(_OFFLINE))
        context = browser.new_context(viewport={"width": width, "height": height})
        context.set_default_timeout(180_000)  # On a busy machine, Prefect's UI can take minutes to load.
        yield context.new_page()
        browser.close()


@contextmanager
def opened(path, width=1280, height=900):
    """Open an HTML file. On leaving, assert that it logged nothing, fetched nothing and fits the width."""
    address, noticed = Path(path).resolve().as_uri(), []
    with browser_page(width, height) as page:
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: noticed.append(str(what)))
        page.on("request", lambda request: noticed.append(request.url))
        page.goto(address)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert noticed == [address]
