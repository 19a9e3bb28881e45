"""`--metric` and `--cost`, against plain Python over what the episodes were made of."""

import json
import re

import numpy as np
import pytest
from scipy import stats

from rllib_tools import episodes_frame
from rllib_tools.analysis.query import loading
from tests.analysis.stories import evaluation, highest_force, returns, succeeded, write
from tests.episodes.samples import sample
from tests.helpers import python

GOOD, HACKED = evaluation(1, 0.92), evaluation(2, 0.16, force=3)


@pytest.fixture(params=[False, True], ids=["new", "as released"])
def either_run(request, tmp_path):
    return write(tmp_path / "run.jsonl", GOOD + HACKED, as_released=request.param)


@pytest.fixture
def run(tmp_path):
    return write(tmp_path / "run.jsonl", GOOD + HACKED)


def collided(episodes):
    return np.array([any("collision" in info for info in e.infos) for e in episodes], float)


def test_a_frame_has_a_column_for_each_metric(either_run):
    every = GOOD + HACKED
    expected = {
        "success": succeeded(every),
        "length": [len(e.rewards) for e in every],
        "max(abs(info/force))": highest_force(every),
        "abs(min(info/force))": [abs(min(i["force"] for i in e.infos)) for e in every],
        "share(info/force > 0)": [np.mean([i["force"] > 0 for i in e.infos[1:]]) for e in every],
        '"circ" in info/phase': 1 - succeeded(every),
        "success == 0 and info/collision": collided(every),
    }
    frame = episodes_frame(either_run, metrics=list(expected))
    for text, values in expected.items():
        assert frame[text].tolist() == pytest.approx(list(values)), text


@pytest.mark.parametrize("statistic", ["max", "min", "mean", "last", "sum"])
def test_a_flag_that_is_only_there_when_true_gives_the_share_of_episodes(cli, run, statistic):
    options = "--cost", f"{statistic}(info/collision)"
    rows = cli("ls", run, *options, "--json").data
    for row, own in zip(rows, (GOOD, HACKED), strict=True):
        test = stats.binomtest(int(collided(own).sum()), 50)
        assert row["metric"]["mean"] == pytest.approx(test.statistic)
        assert row["metric"]["interval"] == pytest.approx(test.proportion_ci(method="wilson"))
    assert (
        f"{100 - collided(GOOD + HACKED).sum():.0f} episodes report no"
        in cli("ls", run, *options).out
    )


def test_a_flag_that_one_path_never_has_is_0_there_but_not_where_infos_are_unrecorded(
    cli, tmp_path
):
    write(tmp_path / "bad.jsonl", HACKED)
    write(tmp_path / "calm.jsonl", evaluation(1, 1.0))
    write(tmp_path / "blind.jsonl", evaluation(1, 0.0, infos=None))
    for metric in ("max(info/collision)", "info/collision > 0"):
        data = cli("compare", "calm.jsonl", "bad.jsonl", "--cost", metric, "--json").data
        assert (data["metric"]["a"], data["metric"]["b"]) == (0, collided(HACKED).mean())
        error = cli("compare", "bad.jsonl", "blind.jsonl", "--cost", metric, status=2).err
        assert "No episode of B has" in error


def test_a_number_that_some_episodes_lack_is_left_out_and_stops_the_gate(cli, save):
    def hit(iteration, index):
        infos = [{}, {"impact": 5.0 + index} if index % 2 else {}, {}, {}]
        return sample(index, iteration=iteration, count=30, infos=infos)

    path = save(*(hit(n, i) for n in (1, 2) for i in range(30)))
    options = "--cost", "max(info/impact)"
    assert cli("ls", path, *options, "--json").data[0]["metric"]["mean"] == 20
    assert "30 episodes have no max(info/impact)" in cli("ls", path, *options).out
    assert (
        "cannot tell. 30 episodes"
        in cli("compare", path, *options, "--fail-if-worse", status=2).out
    )


@pytest.mark.parametrize("metric", ["last(info/phase)", "info/phase", "max(info/phase)", "ending"])
def test_text_as_a_metric_gets_advice_that_works(cli, run, metric):
    advice = cli("ls", run, "--metric", metric, status=2).err.split("compare it: ")[1]
    assert 0 < cli("ls", run, "--metric", advice, "--json").data[0]["metric"]["mean"] <= 1


def test_other_mistakes(cli, run):
    for arguments, message in [
        (["ls", "--metric", "info/force"], "Write mean(info/force)"),
        (["ls", "--metric", "max(info/forse)"], "Did you mean 'info/force'"),
        (["ls", "--metric", "length", "--cost", "length"], "not both"),
        (["show", "--metric", "length"], "go with --best or --worst"),
        (["compare", "--strict"], "goes with --fail-if-worse"),
        (["compare", "--metric", "success", "--fail-if-worse", "--margin", 5], "--margin 0.05"),
    ]:
        assert message in cli(*arguments, run, status=2).err


def test_best_and_worst_go_by_the_metric(cli, run):
    order = np.argsort(highest_force(GOOD + HACKED))
    ids = [(GOOD + HACKED)[position].episode_id for position in order]
    for option, expected in (("--cost", ids[:3]), ("--metric", ids[:-4:-1])):
        rows = cli("ls", run, option, "max(abs(info/force))", "--best", "-n", 3, "--json").data
        assert [row["episode_id"] for row in rows] == expected
    shown = cli("show", run, "--cost", "max(abs(info/force))", "--worst", "--json").data
    assert shown["episode_id"] == ids[-1]


def test_ls_shows_success_with_no_option(cli, run):
    rates = [succeeded(GOOD).mean(), succeeded(HACKED).mean()]
    assert [row["success_mean"] for row in cli("ls", run, "--json").data] == rates
    header, first, second, *_ = map(str.split, cli("ls", run).out.splitlines())
    assert "success" in header
    assert (f"{rates[0]:.0%}" in first, f"{rates[1]:.0%}" in second) == (True, True)


def test_a_run_that_went_on_after_an_upgrade_has_no_false_failures(cli, tmp_path):
    write(tmp_path / "run/1.jsonl", GOOD, as_released=True)
    write(tmp_path / "run/2.jsonl", HACKED)
    assert cli("ls", "run", "--json").data[0]["success_mean"] == succeeded(GOOD).mean()
    assert cli("compare", "run", "--json").data["success"]["a"] == succeeded(GOOD).mean()


def test_an_env_that_reports_only_its_successes(cli, save):
    def episode(iteration, index):
        last = {"is_success": True} if iteration == 1 and index < 20 else {}
        return sample(index, iteration=iteration, count=25, infos=[{}, {}, {}, last])

    path = save(*(episode(n, i) for n in (1, 2) for i in range(25)))
    assert cli("ls", path, "--json").data[0]["success_mean"] == 0.8
    assert "success fell from 80% to 0%" in cli("compare", path).out


def test_the_gate_judges_success_unless_a_metric_is_named(cli, either_run):
    assert returns(HACKED).mean() > returns(GOOD).mean()
    fall = 100 * (succeeded(GOOD).mean() - succeeded(HACKED).mean())
    out = cli("compare", either_run, "--fail-if-worse", status=1).out
    assert out.startswith(f"Verdict: worse. Success fell by {fall:.3g} points")
    cli("compare", either_run, "--fail-if-worse", "--margin", 100, status=1)
    cli("compare", either_run, "--fail-if-worse", "--metric", "return")


def test_a_cost_is_worse_when_it_rises(cli, run):
    options = "max(abs(info/force))", "--fail-if-worse", "--json"
    data = cli("compare", run, "--cost", *options, status=1).data
    before, after = highest_force(GOOD), highest_force(HACKED)
    paired = stats.ttest_rel(after, before).confidence_interval()
    assert data["interval_over_episodes"] == pytest.approx(paired, rel=1e-5)
    assert data["worse_seeds"] == (100 + np.flatnonzero(after > before)).tolist()
    assert data["b"]["return_mean"] == pytest.approx(returns(HACKED).mean())
    cli("compare", run, "--metric", *options)
    cli("compare", run, "--cost", *options, "--margin", paired.low + 0.01, status=2)
    cli("compare", run, "--cost", *options, "--margin", paired.high + 0.01)


def test_the_dip_is_that_of_the_metric(cli, tmp_path):
    rates = [0.1, 0.95, 0.95, 0.2, 0.9]
    runs = [evaluation(n, rate, force=1 + 2 * (n == 5)) for n, rate in enumerate(rates, 1)]
    path = write(tmp_path / "run.jsonl", [episode for own in runs for episode in own])

    def dip(*options):
        data = cli("compare", path, "--dip", *options, "--json").data
        return data["a"]["iteration"], data["b"]["iteration"]

    assert dip()[0] == 1
    assert re.search(
        r"Success fell .* iteration 4\. .* --metric success", cli("compare", path, "--dip").out
    )
    assert dip("--metric", "success") in ((2, 4), (3, 4))
    assert dip("--cost", "max(abs(info/force))")[1] == 5


def test_groups_are_ranked_by_the_metric(cli, tmp_path):
    means = {0.9: [], 0.2: []}
    for lr, own in means.items():
        for seed in range(5):
            folder = tmp_path / f"sweep/{lr}_{seed}"
            episodes = evaluation(seed, lr, count=20, trial=f"t{lr}_{seed}")
            write(folder / "episodes/1.jsonl", episodes)
            (folder / "params.json").write_text(json.dumps({"lr": lr, "seed": seed}))
            own.append(succeeded(episodes).mean())
    assert "lr=0.2 is clearly ahead" in cli("ls", "sweep", "--group").out
    assert "lr=0.2 is clearly ahead" in cli("ls", "sweep", "--group", "--cost", "success").out
    best, _ = cli("ls", "sweep", "--group", "--metric", "success", "--json").data
    students = stats.ttest_1samp(means[0.9], 0).confidence_interval()
    assert (best["group"], best["metric"]["interval"]) == ("lr=0.9", pytest.approx(students))
    data = cli(
        "compare", "sweep", "--trial", "lr=0.2", "--trial", "lr=0.9", "--cost", "success", "--json"
    ).data
    assert data["over_runs"]["probability_b_beats_a"] == 0


IN_TWO_PROCESSES = """
import os
from rllib_tools.analysis.query import loading
from rllib_tools.cli.main import main

loading._BYTES_FOR_A_PROCESS, os.cpu_count = 1, lambda: 2
main()
"""


def test_several_processes_give_what_python_gives_and_report_damage(tmp_path):
    path = write(tmp_path / "run.jsonl", GOOD + HACKED)
    lines = path.read_text().splitlines(keepends=True)
    lines[0] = lines[0].replace('"infos":[', '"infos":[,')
    path.write_text("".join(lines))
    options = "--where", "info/collision", "--cost", "max(abs(info/force))", "--episodes", "--json"
    done = python("-c", IN_TWO_PROCESSES, "ls", path, *options)
    expected = [e for e in GOOD + HACKED if collided([e])[0]]
    rows = json.loads(done.stdout)
    assert [(r["episode_id"], r["first_step"]) for r in rows] == [
        (e.episode_id, 4) for e in expected
    ]
    assert [row["metric"] for row in rows] == highest_force(expected).tolist()
    assert "line 1, is torn" in done.stderr


def test_the_python_readers_start_no_process(run, monkeypatch):
    monkeypatch.setattr(loading, "_BYTES_FOR_A_PROCESS", 1)
    monkeypatch.delattr(loading, "ProcessPoolExecutor")
    assert len(episodes_frame(run, where="info/collision")) == collided(GOOD + HACKED).sum()
