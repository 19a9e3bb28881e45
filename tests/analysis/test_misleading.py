"""Inputs on which a plausible answer is the wrong one."""

import math
import re

import numpy as np
import pytest
from ray.rllib.algorithms.algorithm import Algorithm

from rllib_tools import Episode, RecordEvaluation, RecordIncidents, episodes_frame
from rllib_tools.analysis.query.picking import Episodes, Query
from tests.envs import Script
from tests.helpers import evaluated, ppo


def evaluation(label, last_infos, *, iteration=1, rewards=None, second=0, **fields):
    """An episode of two steps for each of these infos, which it has at both."""
    return [
        Episode(
            infos=[{}, info, info],
            rewards=[0.0, float(rewards[index] if rewards is not None else index % 3)],
            seed=index,
            index=index,
            label=label,
            env_id="Env-v0",
            iteration=iteration,
            episode_id=f"{label}-{iteration}-{index}",
            evaluation_id=f"{label}-{iteration}",
            written_at=f"2026-01-01T00:00:{second:02}+00:00",
            **{"run_id": f"run-{label}", **fields},
        )
        for index, info in enumerate(last_infos)
    ]


def test_a_is_the_checkpoint_that_was_played_first_whatever_its_iteration(save, cli):
    released = evaluation("released", [{}] * 20, iteration=90, rewards=np.arange(20) + 9)
    candidate = evaluation("candidate", [{}] * 20, iteration=5, rewards=np.arange(20), second=1)
    data = cli("compare", save(*released, *candidate), "--fail-if-worse", "--json", status=1).data
    assert (data["a"]["trial"], data["difference"]) == ("released", -9)


def test_an_env_that_reports_success_only_when_there_is_one(save, cli):
    won = {"is_success": True}
    old = evaluation("old", [won] * 36 + [{}] * 24)
    path = save(*old, *evaluation("new", [{}] * 60, second=1))
    assert [row["success_mean"] for row in cli("ls", path, "--json").data] == [0.6, 0]
    (row,) = cli("ls", path, "--trial", "new", "--metric", "success", "--json").data
    assert row["metric"]["mean"] == row["success_mean"] == 0
    groups = cli("ls", path, "--group", "--json").data
    assert sorted(row["success_mean"] for row in groups) == [0, 0.6]
    assert episodes_frame(path).groupby("label")["success"].mean().to_dict() == {
        "new": 0,
        "old": 0.6,
    }
    for failed in ("success == 0", "success < 1", "not success"):
        assert len(episodes_frame(path, where=failed)) == 84
        assert len(episodes_frame(path, where=failed, trial="new")) == 60
        gate = ["--fail-if-worse", "--cost", failed, "--strict", "--margin", 0.05, "--json"]
        metric = cli("compare", path, *gate, status=1).data["metric"]
        assert (metric["a"], metric["b"]) == (0.4, 1)

    never = save(*evaluation("new", [{}] * 3))
    assert "No episode has 'success'" in cli("ls", never, "--where", "success == 0", status=2).err


def test_an_incident_for_each_episode_that_does_not_report_success(build):
    config = RecordIncidents.options(when="success == 0").attach(ppo(Script, infos=[{}] * 7))
    assert build(config).train()["incidents"]["condition"] == 10


@pytest.mark.parametrize(
    ("info", "cost", "reason"),
    [
        ({"force": math.nan}, "max(info/force) > 8", "is NaN in 100% of the episodes of B"),
        ({"force": math.nan}, "share(info/force > 8)", "is NaN in 100% of the episodes of B"),
        ({"Force": 9.0}, "sum(info/force)", "and B at none"),
        ({"Force": 9.0}, "info/force > 8", "and B at none"),
    ],
)
def test_a_gate_that_cannot_see_its_series_cannot_tell(save, cli, info, cost, reason):
    old = evaluation("old", [{"force": float(index % 12)} for index in range(60)])
    path = save(*old, *evaluation("new", [info] * 60, second=1))
    assert reason in cli("compare", path, "--fail-if-worse", "--cost", cost, status=2).out


def test_one_wild_episode_does_not_hide_a_lasting_fall(save, cli):
    generator, episodes = np.random.default_rng(0), []
    for iteration in range(1, 21):
        rewards = generator.normal(100 if iteration < 16 else 80, 1, 30)
        rewards[0] = -1000 if iteration == 4 else rewards[0]
        episodes += evaluation(None, [{}] * 30, iteration=iteration, rewards=rewards)
    notes = cli("compare", save(*episodes), "--dip", "--json").data["notes"]
    (hint,) = (note for note in notes if "is clear" in note)
    before, after = map(int, re.findall(r"iteration (\d+)", hint))
    assert before < 16 <= after


def test_a_run_that_was_resumed_from_a_checkpoint_counts_once(build, cli, tmp_path):
    record, last = RecordEvaluation(output_dir=tmp_path / "sweep"), []
    for seed in (1, 2):
        algorithm = build(evaluated(ppo().debugging(seed=seed).training(lr=0.1), record))
        algorithm.train()
        resumed = Algorithm.from_checkpoint(algorithm.save_to_path(tmp_path / str(seed)))
        last.append(resumed.train()["evaluation"]["env_runners"]["episode_return_mean"])
        resumed.stop()
    (row,) = cli("ls", "sweep", "--group", "--json").data
    assert (row["runs"], row["iterations"]) == (2, [2])
    assert row["return_mean"] == pytest.approx(np.mean(last))


def test_picked_episodes_keep_the_order_of_time(save, cli):
    """The best episodes are of the last iteration, and so are picked first."""
    rising = [
        evaluation("a", [{}] * 10, iteration=n, rewards=np.arange(10) + 3 * n) for n in (2, 6, 10)
    ]
    path = save(*(episode for own in rising for episode in own))
    assert cli("compare", path, "--dip", "--best", "-n", 25, "--json").data is None
    for picking in ("best", "worst"):
        episodes = Episodes(path)
        picked = episodes.pick(Query(**{picking: 28}))
        assert [iteration for _, iteration in episodes.evaluations(picked)] == [2, 6, 10]


@pytest.mark.parametrize(
    ("infos", "success"),
    [
        ([{}, {}, {"is_success": np.array([True])}], 1),
        ([{}, {}, {"success": "False"}], 0),
        ([{}, {"is_success": True}, {"x": 1}], 1),
        ([{}, {"is_success": True}, {"is_success": False}], 0),
        ([{"is_success": True}, {}, {}], None),
        ([{}, {}, {"is_success": np.ones(2), "success": "perhaps"}], None),
    ],
)
def test_success_is_the_latest_flag_of_a_step_in_any_form(infos, success):
    assert Episode(infos=infos).success == success
    assert Episode(infos=[{"red": each} for each in infos], agents={"red": {}}).success == success


def test_a_side_that_alone_was_cut_does_not_pass_the_gate(save, cli):
    """B never arrives, and the cut spares it the costs that would follow."""
    whole = evaluation("a", [{}] * 50, terminated=True)
    cut = evaluation("b", [{}] * 50, second=1)
    assert {episode.ending for episode in cut} == {"cut"}
    out = cli("compare", save(*whole, *cut), "--fail-if-worse", status=2).out
    assert "cannot tell. Only B was cut, at step 2" in out
