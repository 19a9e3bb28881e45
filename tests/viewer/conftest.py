import contextlib
import os

import pytest

from tests.analysis.conftest import experiment, save  # noqa: F401
from tests.viewer.browser import Page, chromium, has_chromium, serving
from tests.viewer.samples import crashes


@pytest.fixture(scope="session")
def browser():
    if not has_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and chromedriver")
    with chromium() as running:
        yield running


def log_of(browser):
    """Empties the browser's log. Firefox gives none."""
    return browser.get_log("browser") if browser.name == "chrome" else []


@pytest.fixture
def opener(browser, cli, tmp_path):
    """Opens a path by `view` or `report`. The browser must log no error, and no blocked request."""
    with contextlib.ExitStack() as servers:

        def open_page(command, path, *options):
            if command == "view":
                address = servers.enter_context(serving(path, *options)).address
            else:
                cli("report", path, *options)
                name = options[options.index("-o") + 1] if "-o" in options else "report.html"
                address = (tmp_path / name).as_uri()
            browser.get("about:blank")
            return Page(browser, address).go()

        yield open_page
        logged = log_of(browser)
        browser.get("about:blank")
        if browser.name == "chrome":
            browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    log_of(browser)
    assert logged == []


@pytest.fixture(params=[pytest.param("view", marks=pytest.mark.long), "report"])
def either(request, opener):
    return lambda path, *options: opener(request.param, path, *options)


@pytest.fixture
def dipping(save):  # noqa: F811
    return save(*(crashes(iteration, index) for iteration in (1, 2, 3) for index in range(30)))
