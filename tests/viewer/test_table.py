"""The table of episodes: what it lists, and what it says of that."""

import pytest
from selenium.webdriver import Keys

from tests.episodes.samples import sample
from tests.viewer.samples import write_run


def test_the_table_sorts_searches_and_filters(either, experiment):
    page = either(experiment).click("[data-id='sort return']").click("[data-id='sort return']")
    assert page.table("#rows")["return"][:4] == ["14", "10", "8", "7"]
    assert page.press("#search", "103").table("#rows")["return"] == ["14", "10", "8", "0"]
    assert page.choose("#trial", "b").table("#rows")["return"] == ["8"]
    assert page.choose("#ending", "cut").text("#listed") == "0 episodes"
    assert page.text("#narrowing").startswith("out of 16: only b; ending cut; with “103”.")
    assert page.click("[data-id='clear']").table("#rows")["return"] == ["8", "7", "6", "5"]


def test_escape_clears_a_condition_and_a_search_takes_what_is_shown(either, save):
    infos = [{"phase": "landing"}] * 4
    page = either(
        save(*(sample(i, episode_id=f"x37-{i}", count=40, infos=infos) for i in range(40)))
    )
    assert page.enter("#where", "seed < 103").text("#listed") == "3 episodes"
    assert page.press("#where", Keys.ESCAPE).text("#listed") == "40 episodes"
    assert page.press("#search", "37").table("#rows")["seed"] == ["136", "137"]  # returns 37.5
    assert '"landing" in info/*' in page.enter("#search", "landing").text("#pages")
    if page.find("[data-id='search infos']"):
        assert page.click("[data-id='search infos']").text("#listed") == "40 episodes"


@pytest.mark.parametrize("count", [40, pytest.param(4000, marks=pytest.mark.slow)])
def test_a_condition_covers_all_trials(either, tmp_path, count):
    for trial in "abc":
        episodes = [sample(i, trial=trial, count=count, rewards=[i % 10] * 3) for i in range(count)]
        write_run(tmp_path / "sweep" / trial, episodes)
    page = either(tmp_path / "sweep").enter("#where", "return < 1")
    assert page.text("#listed").endswith(f"{3 * count // 10:,} episodes")
    assert page.text("#narrowing").startswith(f"out of {3 * count:,}: only where return < 1.")


def test_a_few_keys_lead_from_the_table_to_the_cursor(opener, dipping):
    def focused():
        return page.browser.execute_script("return document.activeElement.dataset.id")

    page = opener("report", dipping).press("[data-id='sort return']", Keys.NULL)
    for _ in range(6):
        if not (focused() or "").startswith("open "):
            page.type(Keys.TAB)
    page.type(Keys.DOWN, Keys.ENTER)
    assert (page.text("#title"), focused()) == ("a, iteration 1, seed 101", "open e-a-1-1")
    page.type(Keys.TAB, Keys.ENTER, Keys.END)
    assert page.find("#step")[0].get_attribute("value") == "10"
