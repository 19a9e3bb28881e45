import contextlib
import os

import pytest

from tests.analysis.conftest import experiment, save  # noqa: F401
from tests.viewer.browser import Page, chromium, has_chromium, serving


@pytest.fixture(scope="session")
def browser():
    if not has_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    with chromium() as running:
        yield running


@pytest.fixture
def opener(browser, cli, tmp_path):
    """Opens a path by `view` or `report`. The browser must log no error, and no blocked request."""
    with contextlib.ExitStack() as servers:

        def open_page(command, path, *options):
            if command == "view":
                address = servers.enter_context(serving(path, *options)).address
            else:
                cli("report", path, *options)
                address = (tmp_path / "report.html").as_uri()
            browser.get("about:blank")
            return Page(browser, address).go()

        yield open_page
        logged = browser.get_log("browser")
        browser.get("about:blank")
        browser.set_window_size(1500, 1200)
    browser.get_log("browser")
    assert logged == []


@pytest.fixture(params=["view", "report"])
def either(request, opener):
    return lambda path, *options: opener(request.param, path, *options)
