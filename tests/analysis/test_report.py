"""Clicks through the report in headless Chromium."""

import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from rllib_tools.episodes.series.flatten import Series
from rllib_tools.viewer import data
from tests.episodes.samples import sample


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs chromium and chromedriver on PATH"
        )
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = [
        "headless",
        "disable-gpu",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "window-size=1500,1200",
    ]
    for flag in [
        *flags,
        "host-resolver-rules=MAP * ~NOTFOUND",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


@pytest.fixture
def page(browser, cli, tmp_path):
    def open_report(path):
        cli("report", path, "-o", "report.html")
        browser.get((tmp_path / "report.html").as_uri())
        return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)

    yield open_report
    assert browser.get_log("browser") == []  # no error, and no request that was blocked


def texts(elements):
    return [element.text for element in elements]


def test_from_a_dot_to_its_episode(page, browser, experiment):
    find = page(experiment)
    dots = find("#overview .point")
    assert len(dots) == 16
    webdriver.ActionChains(browser).move_to_element(dots[7]).pause(0.3).click().perform()
    WebDriverWait(browser, 10).until(
        lambda _: texts(find("#title")) == ["a, iteration 2, seed 103"]
    )
    assert texts(find("#overlays [aria-pressed=true]")) == ["1", "2", "10"]
    assert {"info/text", "obs/1", "action/0"} <= set(texts(find(".label b")))

    find("#filter")[0].send_keys("cumul obs/0")
    assert texts(find(".label b")) == ["reward/cumulative", "obs/0"]
    chart = find("#curves")[0]
    webdriver.ActionChains(browser).move_to_element_with_offset(
        chart, chart.size["width"] // 2 - 40, 0
    ).perform()
    assert texts(find("#cursor")) == ["step 3"]
    assert texts(find(".label span span")) == ["14", "10", "0", "3.6", "3.6", "3.6"]
    find("#overlays button")[0].click()
    assert len(find("#curves .js-line")) == 4


def test_the_table_sorts_and_opens_episodes(page, experiment):
    find = page(experiment)
    find("th")[3].click()
    find("th")[3].click()
    assert texts(find("td:nth-child(4)"))[:3] == ["14", "10", "8"]
    find("#rows tr")[2].click()
    assert texts(find("#title")) == ["b, iteration 1, seed 103"]
    find("#trials button")[0].click()
    assert len(find("#rows tr")) == len(find("#overview .point")) == 4


def test_text_stays_text_and_what_is_not_finite_shows(page, browser, save):
    nasty = "</script><img src=x onerror=document.title='run'><b>b</b>&amp;"
    infos = [{"<i>key</i>": nasty}] * 4
    find = page(save(sample(count=1, trial=nasty, infos=infos, rewards=[1.0, float("inf"), 1.0])))
    assert browser.title == "Evaluation episodes"
    assert (
        texts(find("#trials button"))
        == texts(find("td:first-child"))
        == texts(find("#curves .bartext"))
        == [nasty]
    )
    assert "info/<i>key<%2Fi>" in texts(find(".label b"))
    assert "inf" in texts(find("#curves .textpoint"))
    assert "not finite" in find("#notes")[0].text
    assert not find("img, i")


def test_ten_thousand_episodes_stay_under_20_mb_and_the_page_says_what_is_left_out(
    page, save, tmp_path
):
    generator = np.random.default_rng(0)

    def one(iteration, index):
        steps = {
            "observations": generator.random((61, 4), np.float32),
            "actions": None,
            "rewards": generator.random(60),
            "infos": None,
        }
        return sample(index, count=100, iteration=iteration, **steps)

    find = page(save(*(one(iteration, index) for iteration in range(100) for index in range(100))))
    assert (tmp_path / "report.html").stat().st_size < 20_000_000
    assert "10,000 episodes" in find("#source")[0].text
    assert "of the 10,000 episodes have their steps in it" in find("#notes")[0].text
    assert len(find("#overlays button")) > 1
    find("#rows tr.pale")[0].click()
    assert "not in this report" in find("#episode-notes")[0].text


def test_thinning_keeps_spikes():
    values = np.zeros(50_000)
    spikes = {1234: 9.0, 20_001: -9.0, 33_333: np.inf, 49_000: 1e-3}
    values[list(spikes)] = list(spikes.values())
    steps, kept = data.thin(Series(np.arange(50_000), values))
    assert len(steps) <= data.MAX_POINTS
    assert {int(step): value for step, value in zip(steps, kept, strict=True) if value} == spikes
