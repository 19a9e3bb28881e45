"""What a report holds, what it says of itself, and the commands that it offers for the rest."""

import math
import re
import shlex

import numpy as np
import pytest

import rllib_tools.viewer.report
from rllib_tools.analysis.difference import Course, parting
from rllib_tools.analysis.query.picking import Episodes
from rllib_tools.analysis.query.where.search import search
from rllib_tools.episodes.naming import matches
from tests.episodes.samples import line, round_trip, sample
from tests.viewer.samples import incident, write_run


@pytest.fixture
def follow(opener, cli, tmp_path):
    """Runs the last command that a part of the page offers. No earlier report may change."""

    def run(page, selector):
        verb, *arguments = shlex.split(page.texts(f"{selector} code")[-1])[1:]
        before = {path: path.read_bytes() for path in tmp_path.glob("*.html")}
        result = opener(verb, *arguments) if verb in ("view", "report") else cli(verb, *arguments)
        assert {path: path.read_bytes() for path in before} == before
        return result

    return run


def in_module(page, module, function, cases):
    """Calls a JavaScript function for each case. It has the page's module as `exports`."""
    script = f"""const [cases, done] = arguments;
      import("viewer/{module}.js").then((exports) => Promise.all(cases.map({function})))
        .then(done, (error) => done(String(error)))"""
    page.browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": True})
    page.browser.refresh()
    found = page.browser.execute_async_script(script, cases)
    page.browser.execute_cdp_cmd("Page.setBypassCSP", {"enabled": False})
    return found


def test_the_offline_file_parts_episodes_where_compare_does():
    generator = np.random.default_rng(0)
    values = [-1, -2, 1, 1.0, True, 0.0, -0.0, math.nan, "1", None, (1, 2), np.ones(2), 2**60 + 1]

    def one(index):
        length = generator.integers(2, 4)
        infos = [{"a": 1, "b": 2} for _ in range(length + 1)]
        infos[generator.integers(1, 3)] = {"b": 2, "a": values[generator.integers(len(values))]}
        frames = np.zeros((length + 1, 9, 9, 3), np.float32) * (-1) ** index
        frames[-1, 8, 8, 2] = generator.random() < 0.3
        steps = {"actions": None if index % 7 == 0 else [0, int(index % 5 == 0), 0][:length]}
        return round_trip(sample(infos=infos, observations=frames, rewards=None, **steps))

    episodes = [one(index) for index in range(60)]
    courses, found = list(map(Course, episodes)), set()
    for i, j in np.ndindex(60, 60):
        expected = parting(episodes[i], episodes[j])
        expected = expected and (expected.step, expected.field.partition("/")[0])
        assert courses[i].parting(courses[j]) == expected
        found.add(expected and expected[1])
    assert found == {None, "action", "obs", "info", "length"}


def test_the_offline_filter_takes_the_patterns_of_keys(opener, experiment):
    generator = np.random.default_rng(0)
    names = [
        "info/a",
        "info/ab",
        "info/a/b",
        "obs/1",
        "obs/10",
        "info/x[1]",
        "info/é.(+",
        "obs/a/1",
    ]
    pieces = ["info", "obs", *"//**?ab1[]!-.é(+", "[0-9]", "[!a]", "x[1]", "/*", "info/", "obs/"]
    patterns = ["".join(generator.choice(pieces, generator.integers(1, 5))) for _ in range(3000)]
    cases = [(p, name, team) for p in patterns for name in names for team in (False, True)]
    page = opener("report", experiment)
    found = in_module(page, "patterns", "(each) => exports.matches(...each)", cases)
    assert [case for case, ours in zip(cases, found, strict=True) if ours != matches(*case)] == []
    assert sum(found) > 1000


def test_a_report_judges_conditions_on_summaries_as_ls_does(opener, save):
    generator = np.random.default_rng(0)
    totals = [0.0, -1.5, 2.0, float(np.float32(1.29)), math.nan, math.inf, 2.0**53]

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    def one(index):
        fields = {"seed": pick(None, 2**53 + 1, index, index), "terminated": pick(True, False)}
        steps = {"rewards": [totals[index % 7], 0, 0], "infos": None}
        return sample(index, count=20, iteration=1 + index // 20, **fields, **steps)

    def simple():
        sign = pick("<", "<=", ">", ">=", "==", "!=")
        name = pick("return", "abs(return)", "seed", "length", "iteration", "index", "`return`")
        number = pick("0", "-1.5", "2", "1.29", "nan", "-inf", "1e1", f"{2**53 + 1}", "3", "true")
        return pick(
            *[f"{name} {sign} {number}"] * 3,
            f"0 {sign} {name} < {number}",
            f"{name} {sign} index",
            pick("terminated", "seed", 'ending == "cut"', "ending != 'terminated'"),
            pick('"-1-" in episode_id', '"-1-" not in episode_id', 'trial == "a"'),
        )

    def condition():
        a, b, c = simple(), simple(), simple()
        return pick(a, a, f"not {a}", f"{a} or {b} and {c}", f"not ({a} or {b}) and not {c}")

    path = save(*map(one, range(40)))
    conditions = [condition() for _ in range(150)]
    script = """async (text) => {
      const { rows } = await exports.ask("rows", { statistic: "return", limit: null,
        filters: { incidents: false, trials: [], iterations: [], endings: [], where: text } });
      return rows.map((row) => row.key)}"""
    found = in_module(opener("report", path), "source", script, conditions)
    episodes = Episodes(path)
    for text, ours in zip(conditions, found, strict=True):
        expected = search(text, episodes.stored, episodes.stored, episodes.loader)
        assert ours == [entry.episode_id for entry in expected], text
    assert sum(0 < len(each) < 40 for each in found) > 75


@pytest.mark.parametrize(
    "text", ["info/hit", "return <", "retrun < 0", 'ending == "cot"', "seed < 'a'"]
)
def test_any_other_condition_comes_with_the_command_that_judges_it(opener, dipping, text):
    page = opener("report", dipping).enter("#where", text)
    assert page.texts("#episodes .status code") == [f"rllib-tools view {dipping}"]
    assert page.table("#rows") == {}


def test_what_a_report_leaves_out_comes_with_the_command_that_gets_it(
    opener, follow, save, monkeypatch
):
    def wide(index):
        observations = np.random.default_rng(index).normal(size=(401, 5)).round(3)
        steps = {"observations": observations, "actions": None, "infos": None}
        return sample(index, rewards=[float(index)] * 400, **steps)

    monkeypatch.setattr(rllib_tools.viewer.report, "SERIES_BYTES", 12_000)
    path = save(*map(wide, range(3)))
    page = opener("report", path)
    assert "the steps of 2 of the 3 episodes" in page.text("#notes")
    assert list(page.readouts())[-1] == "obs/4"
    assert "This series is not in this file" in page.texts(".series")[-1]
    page = follow(page, ".series").go(episode="e-a-1-0", step=400, exact=1)
    assert page.readouts() == {"obs/4": [str(wide(0).observations[400, 4])]}

    page = opener("report", path)
    page.click("#rows .left-out .link")
    assert page.readouts() == {}
    page = follow(page, "#episode")
    assert page.text("#title") == "a, iteration 1, seed 101"


def test_each_offered_command_carries_the_options_of_the_report(opener, follow, save, monkeypatch):
    """The game is zero-sum, so a command that drops `--agent` has only zeros to show."""

    def game(iteration, index):
        won = 10.0 * iteration + index
        agents = {
            name: {"module": "m", "return": sign * won, "ending": "terminated"}
            for name, sign in (("the cat", 1), ("mouse", -1))
        }
        rewards, infos = [{"the cat": won, "mouse": -won}], [{"mouse": {"x": index}}] * 2
        steps = {"observations": None, "actions": None, "infos": infos, "rewards": rewards}
        return sample(index, iteration=iteration, count=6, agents=agents, **steps)

    monkeypatch.setattr(rllib_tools.viewer.report, "MAX_EPISODES", 2)
    path = save(*(game(iteration, index) for iteration in (1, 2, 3) for index in range(6)))
    options = "--agent", "the cat", "--where", "seed < 105"

    def report(**view):
        return opener("report", path, *options).go(**view)

    page = follow(report(episode="e-a-2-3"), "#episode")
    assert (page.table("#rows")["return"], page.readouts()["info/mouse/x"]) == (["23"], ["3"])
    assert "12 to 32" in follow(report().click("#compare"), "#changed").out
    assert "12 to 32" in follow(report(dip="a", better="lower"), "#changed").out
    page = follow(report(statistic="return > 31"), "#runs")
    assert page.table("#trials")["return > 31"] == ["60%"]
    page = follow(report(where="info/mouse/x > 3"), "#episodes")
    assert page.enter("#where", "info/mouse/x > 3").table("#rows")["return"] == ["14", "24", "34"]


@pytest.mark.parametrize("options", [("--where", "return < 3"), ("--iteration", "1-2")])
def test_it_names_the_options_that_picked_its_episodes(either, experiment, options):
    said = either(experiment, *options).text("#picked")
    assert shlex.join(options) in said
    assert "not of the whole run" in said


def test_it_holds_the_error_of_each_incident_beside_many_evaluations(opener, tmp_path, monkeypatch):
    monkeypatch.setattr(rllib_tools.viewer.report, "MAX_EPISODES", 10)
    run = write_run(tmp_path / "run", [sample(count=1, iteration=n) for n in range(20)])
    (run / "incidents").mkdir()
    for n in range(20):
        (run / f"incidents/iter_{n:06}_exception.jsonl").write_bytes(
            line(incident(n, f"fault {n}"))
        )
    page = opener("report", run)
    for n in range(20):
        said = page.go(episode=f"i-{n}").text("#episode pre")
        assert re.search(rf"IndexError: fault {n}\b.*line 7", said, re.DOTALL)
