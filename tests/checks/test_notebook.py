"""The functions' results as a real Jupyter kernel shows them."""

import html
import shutil

import pytest
from jupyter_client.manager import start_new_kernel
from selenium.webdriver.common.by import By

from tests.checks.runs import RESULTS, cartpole, evaluate
from tests.viewer.browser import Page, chromium, has_chromium


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """What the kernel shows for a report and for a check, by media type, and its folder."""
    folder = tmp_path_factory.mktemp("notebook")
    evaluate(folder / "run", cartpole())
    shutil.copytree(RESULTS / "ppo_pendulum", folder / "trial")
    manager, client = start_new_kernel(cwd=str(folder))
    outputs = []

    def keep(message):
        if message["msg_type"] == "execute_result":
            outputs.append(message["content"]["data"])

    try:
        for cell in ("from rllib_tools import check, report", "report('run')", "check('trial')"):
            reply = client.execute_interactive(cell, output_hook=keep, timeout=120)["content"]
            assert reply["status"] == "ok", reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    return *outputs, folder


def test_a_report_shows_inline_and_a_check_as_its_text(shown):
    report, check, folder = shown
    page = html.unescape(report["text/html"].split('srcdoc="')[1].split('"')[0])
    assert page == (folder / "report.html").read_text()
    assert report["text/plain"].startswith("Wrote report.html")
    assert check["text/plain"].startswith("problem  The value loss is stuck at its clip")


@pytest.mark.slow
@pytest.mark.skipif(not has_chromium(), reason="needs chromium and chromedriver")
def test_the_inline_report_draws_in_its_frame(shown):
    report, _, folder = shown
    (folder / "notebook.html").write_text(f'<meta charset="utf-8">{report["text/html"]}')
    with chromium() as browser:
        browser.get((folder / "notebook.html").as_uri())
        browser.switch_to.frame(browser.find_element(By.TAG_NAME, "iframe"))
        page = Page(browser, "").rest()
        assert "obs/3" in page.text("body")
        assert page.find("canvas")
        assert browser.get_log("browser") == []
