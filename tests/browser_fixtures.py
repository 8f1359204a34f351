"""Headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = "<script>window.injected=1</script><img src=x onerror=window.injected=1>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails on a script error, on injected markup, and on a request to another host."""
    with browser.new_context(locale="zh-CN") as context:
        page, errors, urls = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        yield page
        assert not errors and page.evaluate("window.injected") is None
        assert page.locator("img, b").count() == 0
        assert all(url.startswith(("http://127.0.0.1:", "file:", "blob:")) for url in urls)
