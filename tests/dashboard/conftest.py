import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """A test fails if its page raises, breaks its own policy, or asks another host for anything."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()

        def check_message(message):
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                faults.append(message.text)

        def check_request(request):
            if not request.url.startswith(("http://127.0.0.1:", "blob:", "data:", "file:")):
                faults.append(request.url)

        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check_message)
        context.on("request", check_request)
        yield page
    assert not faults
