"""The frames, `ls`, `show`, `compare` and `trace`."""

import numpy as np
import pytest
from scipy.stats import trim_mean, ttest_rel

from rllib_tools import episodes_frame, steps_frame
from rllib_tools.analysis import statistics
from tests.episodes.samples import sample
from tests.helpers import curves, points, python


def test_episodes_frame_counts_each_iteration_once_and_has_the_sweep(experiment):
    table = episodes_frame(experiment)
    assert table.groupby(["trial", "iteration"])["episode_return"].sum().tolist() == [16, 20, 0, 26]
    assert [name for name in table if name.startswith("config")] == ["config/lr"]
    one = episodes_frame(experiment / "PPO_b_0", iteration="last")
    assert one["config/lr"].tolist() == [0.2] * 4
    assert len(episodes_frame(experiment, trial="a", iteration=range(2, 11))) == 8


def test_steps_frame_has_a_column_a_series(experiment):
    table = steps_frame(experiment, trial="b")
    first = table[table["index"] == 0].set_index("step")
    assert len(table) == 16
    assert first["reward/cumulative"].dropna().to_dict() == {1: 0, 2: 0, 3: 5}
    assert first["info/a"].dropna().to_dict() == {1: 1}
    assert first["info/text"].dropna().to_dict() == {1: sample().infos[1]["text"]}
    assert first["obs/1"].tolist() == sample().observations[:, 1].tolist()
    assert list(steps_frame(experiment, keys=["action/*"]))[-2:] == ["step", "action/0"]


def test_a_field_that_was_not_recorded_names_its_option(cli, save):
    path = save(sample(count=1, observations=None, actions=None, env_id="CartPole-v1"))
    with pytest.raises(ValueError, match=r"Add 'observations' to RecordEvaluation\(fields="):
        steps_frame(path, keys=["obs/*"])
    for command in (
        ["show", "--keys", "obs/0"],
        ["trace", "--keys", "action"],
        ["replay"],
        ["export", "--to", "rllib"],
    ):
        assert "RecordEvaluation(fields=" in cli(*command, path, status=2).err


def test_ls(cli, experiment):
    rows = cli("ls", experiment, "--json").data
    assert [(r["trial"], r["iteration"], r["return_mean"], r["return_iqm"]) for r in rows] == [
        ("a", 1, 4, 2.5),
        ("a", 2, 5, 2.5),
        ("a", 10, 0, 0),
        ("b", 1, 6.5, 6.5),
    ]
    assert rows[2]["return_interval_over_episodes"] is None
    assert rows == cli("ls", experiment, "--json").data
    out = cli("ls", experiment).out
    for part in (
        "a  ▇█▁  4 to 0",
        "all equal",
        "4 terminated",
        "not over training runs",
        "1 episodes are left out",
    ):
        assert part in out
    assert "1 of 4" in cli("ls", experiment, "--seed", 100).out


def test_the_interval_covers_the_true_mean_about_as_often_as_it_says():
    samples = np.random.default_rng(0).normal(size=(2000, 40))
    intervals = [statistics.Estimate.of(each).interval for each in samples]
    covered = [low < 0 < high for low, high in intervals]
    assert 0.92 < np.mean(covered) < 0.97
    assert statistics.interquartile_mean(samples[0, :11]) == pytest.approx(
        trim_mean(samples[0, :11], 0.25)
    )
    assert statistics.Estimate.of([1.0]).interval is None
    assert statistics.Estimate.of([1.0, np.nan]).interval is None


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ("--trial b --seed 101 --seed 103", ["e-b-1-1", "e-b-1-3"]),
        ("--iteration last --seed 100", ["e-a-10-0", "e-b-1-0"]),
        ("--iteration 2-10 --seed 100", ["e-a-2-0", "e-a-10-0"]),
        ("--trial PPO_a_0 --iteration first --best -n 2", ["e-a-1-3", "e-a-1-2"]),
        ("--iteration 2 --best --worst", ["e-a-2-3", "e-a-2-1"]),
        ("--id old", ["old-0"]),
    ],
)
def test_picking(cli, experiment, options, ids):
    rows = cli("ls", experiment, "--episodes", "--json", *options.split()).data
    assert [row["episode_id"] for row in rows] == ids


def test_mistakes_are_one_line(cli, experiment):
    assert "Iterations: 1, 2, 10" in cli("show", experiment, "--iteration", 3, status=2).err
    assert "such as 5-10" in cli("ls", experiment, "--iteration", "latest", status=2).err
    assert "does not exist" in cli("ls", "absent", status=2).err
    assert "Did you mean 'parquet'" in cli("export", experiment, "--to", "parqet", status=2).err


def test_show(cli, experiment, save):
    shown = cli(
        "show", experiment, "--best", "--keys", "reward/step", "--keys", "info/a", "--json"
    ).data
    assert shown["episode_id"] == "e-a-2-3"
    assert shown["steps"] == {
        "step": [0, 1, 2, 3],
        "info/a": [None, 1, None, None],
        "reward/step": [None, 0, 0, 14],
    }
    out = cli("show", save(sample(count=1, infos=[{"t": "\x1b[2J"}, {}, {}, {}]))).out
    assert r"'\x1b[2J'" in out
    assert "\x1b" not in out


def test_compare_pairs_by_seed(cli, experiment):
    result = cli(
        "compare", experiment, "--trial", "a", "--iteration", 1, "--iteration", 2, "--json"
    ).data
    assert (result["paired"], result["difference"], result["worse_seeds"]) == (True, 1, [101])
    paired = ttest_rel([2, 1, 3, 14], [1, 2, 3, 10]).confidence_interval()
    assert result["interval_over_episodes"] == pytest.approx(paired, rel=1e-5)
    assert [(p["parts_at_step"], p["parts_in"]) for p in result["pairs"]] == [
        (3, "reward"),
        (3, "reward"),
        (None, None),
        (3, "reward"),
    ]
    for arguments in ([experiment], [experiment / "PPO_a_0", experiment / "PPO_b_0"]):
        trials = cli("compare", *arguments, "--json").data
        assert (trials["a"]["iteration"], trials["b"]["trial"], trials["difference"]) == (
            10,
            "b",
            6.5,
        )
    assert "Both sides" in cli("compare", experiment, "--trial", "b", status=2).err


def test_compare_without_shared_seeds_says_so(cli, save):
    path = save(*(sample(i, iteration=n, seed=10 * n + i) for n in (1, 2) for i in range(3)))
    assert "unpaired, since no seed is shared" in cli("compare", path).out


def test_trace_lays_episodes_out_like_live_traces(cli, experiment):
    for _ in range(2):
        assert f"--logdir {experiment}/traces/recorded" in cli("trace", experiment).out
    runs = sorted((experiment / "traces/recorded").glob("*/*"))
    assert [f"{run.parent.name}/{run.name[:11]}" for run in runs] == [
        "a/iter_000001",
        "a/iter_000002",
        "a/iter_000010",
        "b/iter_000001",
    ]
    assert curves(runs[3])["trace_reward/step"] == points([0, 0, 5], 1)


def test_a_name_in_a_record_is_never_a_path(cli, save, tmp_path):
    cli(
        "trace",
        save(sample(count=1, trial="../../up", episode_id="../x"), sample(count=1)),
        "-o",
        "out",
    )
    assert len(list(tmp_path.glob("out/*/*/events*"))) == 2


def test_each_command_has_an_example_and_none_but_trace_loads_torch(cli, experiment, tmp_path):
    commands = ["ls", "show", "compare", "report", "export", "replay"]
    for command in [*commands, "trace", "train", "evaluate"]:
        assert f"Example: rllib-tools {command}" in cli(command, "--help").out
    code = f"""
import sys, rllib_tools
from rllib_tools.cli.main import app
assert "numpy" not in sys.modules
for command in {commands}:
    more = {{"export": ["--to", "csv"], "replay": ["--env", "examples.rover:Rover"]}}
    app([command, "experiment", *more.get(command, [])], standalone_mode=False)
rllib_tools.steps_frame("experiment")
import rllib_tools.analysis.tables.tracing
assert not {{"ray", "torch"}} & set(sys.modules)
app(["trace", "experiment"], standalone_mode=False)
assert "ray" not in sys.modules
"""
    assert "0 of 16 episodes confirmed" in python("-c", code, cwd=tmp_path).stdout
