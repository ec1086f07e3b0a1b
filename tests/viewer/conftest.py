import io
import shutil
import socket
import time

import numpy as np
import pytest
from PIL import Image

PATIENCE = 300
"""Seconds. Tests wait for events and never for a time, so only one that fails waits this long."""


class Tab:
    """A page of headless Chromium that keeps its errors, dialogs and requests."""

    def __init__(self, browser, url, width, height, **options):
        self.page = browser.new_page(viewport={"width": width, "height": height}, **options)
        self.page.set_default_timeout(1000 * PATIENCE)
        self.faults, self.requests = [], []
        self.page.on("console", lambda message: message.type == "error" and self.faults.append(message.text))
        self.page.on("pageerror", self.faults.append)
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(url)

    def picture(self, selector=None):
        """An element, or the page's canvases without the controls over them."""
        if selector:
            shot = self.page.locator(selector).first.screenshot()
        else:
            shot = self.page.screenshot(style="body :not(canvas) {visibility: hidden} canvas {visibility: visible}")
        return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"))

    def until(self, claim):
        """Wait for something that the page or the server does in its own time."""
        deadline = time.monotonic() + PATIENCE
        while not claim():
            assert time.monotonic() < deadline
            self.page.wait_for_timeout(150)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        yield browser
        browser.close()


@pytest.fixture
def open_tab(browser):
    """The test fails if a tab logs an error, shows a dialog or asks for anything but its own page."""
    tabs = []

    def open_tab(url, width, height, **options):
        tabs.append((url, Tab(browser, url, width, height, **options)))
        return tabs[-1][1]

    yield open_tab
    for url, tab in tabs:
        faults = list(tab.faults)
        tab.page.close()
        assert not faults
        assert all(request.startswith((url.split("?")[0], "data:", "blob:")) for request in tab.requests)


@pytest.fixture
def port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return min(free.getsockname()[1], 65000)
