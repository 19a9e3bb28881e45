"""run.json and results.jsonl, against the env's own log."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import rllib_tools
from rllib_tools import LogResults, RecordEvaluation, check, compare, read_episodes, watch
from rllib_tools.runs.finding import open_runs
from tests.envs import BrittleWalk, Script, Team, Walk
from tests.helpers import ROOT, by_agent, disk_full, evaluated, ppo
from tests.setups.test_object_store import store  # noqa: F401

PAY = {}


class Paying(Walk):
    """Each episode has one step, which pays about what `PAY` says."""

    def advance(self, action):
        observation, _, _, _, info = super().advance(action)
        return observation, PAY["mean"] + self.luck - 0.5, True, False, info


def lines(folder, name="results.jsonl"):
    text = Path(folder, name).read_text()
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def recorded(config, folder):
    return config.callbacks(LogResults.options(output_dir=folder))


@pytest.mark.parametrize("runners", [pytest.param(0, marks=pytest.mark.sample), 2])
def test_the_figures_are_of_all_episodes(build, log, tmp_path, runners):
    config = ppo(Walk, log, runners=runners, envs=2, batch=1200, lengths=[2, 3, 4])
    algorithm = build(recorded(config.training(minibatch_size=600), tmp_path / "run"))
    for iteration in (1, 2):
        result, played = algorithm.train(), log.take()
        line = lines(tmp_path / "run")[-1]
        totals, lengths = np.array([(e.total, e.length) for e in played]).T
        assert (line["iteration"], line["episodes/count"]) == (iteration, len(played))
        assert len(played) > 300
        for name, values in (("return", totals), ("length", lengths)):
            for statistic in ("mean", "std", "min", "max"):
                expected = getattr(values, statistic)()
                assert line[f"episodes/{name}_{statistic}"] == pytest.approx(expected, rel=1e-12)
        share = np.mean([each.terminated for each in played])
        assert line["episodes/terminated"] == line["episodes/success"] == pytest.approx(share)
        learner = result["learners"]["default_policy"]
        assert line["learner/default_policy/value_loss"] == learner["vf_loss"]
        reported = result["env_runners"]["episode_return_mean"]
        assert line["result"]["env_runners/episode_return_mean"] == reported
    assert len(pd.read_json(tmp_path / "run/results.jsonl", lines=True)) == 2


def test_each_module_has_its_own_figures(build, log, tmp_path):
    build(recorded(by_agent(ppo(Team, log)), tmp_path)).train()
    (line,) = lines(tmp_path)
    for module, agents in (("first", {0}), ("rest", {1, 2})):
        totals = [
            sum(paid for step in each.rewards for agent, paid in step.items() if agent in agents)
            for each in log.episodes()
        ]
        assert line[f"modules/{module}/return_mean"] == pytest.approx(np.mean(totals))
        assert line[f"modules/{module}/return_std"] == pytest.approx(np.std(totals))


def test_the_settings_are_data_without_secrets(build, tmp_path):
    config = ppo(Walk, password="hunter2", size=3).training(vf_clip_param=float("inf"))
    config.rl_module(model_config=DefaultModelConfig(use_lstm=True, fcnet_hiddens=[8, 4]))
    algorithm = build(recorded(config, tmp_path))
    algorithm.train()
    algorithm.config.env_config["size"] = 4
    algorithm.train()
    header = json.loads((tmp_path / "run.json").read_text(), parse_constant=pytest.fail)
    assert (header["format"], header["algorithm"], header["continues"]) == (1, "PPO", None)
    assert header["versions"] == {"ray": ray.__version__, "rllib_tools": rllib_tools.__version__}
    assert header["settings"]["_model_config/fcnet_hiddens"] == [8, 4]
    assert "LogResults" in header["callbacks"]
    assert "AddObservationsFromEpisodesToBatch" in header["connectors"]
    assert [line.get("settings") for line in lines(tmp_path)] == [None, {"env_config/size": 4}]
    assert not any(b"hunter2" in p.read_bytes() for p in tmp_path.rglob("*") if p.is_file())
    (run,) = open_runs(tmp_path)
    settings = run.read().settings
    assert settings.has_memory
    assert (settings.get("vf_clip_param"), settings.get("env_config/size")) == (float("inf"), 4)


@pytest.mark.expects_fault("")
def test_an_error_is_kept_until_training_goes_on(build, tmp_path):
    config = ppo(BrittleWalk, how="raise", share=1).environment(disable_env_checking=True)
    with pytest.raises(RuntimeError):
        build(recorded(config, tmp_path)).train()
    (finding,) = check(tmp_path).findings
    assert finding.check == "trial_died"
    assert finding.measured.startswith("Before its first result: ZeroDivisionError: the gear broke")


@pytest.mark.expects_fault("")
def test_a_full_disk_or_a_kill_loses_no_whole_line(build, tmp_path):
    algorithm = build(recorded(ppo(), tmp_path))
    with disk_full(algorithm):
        algorithm.train()
    for _ in range(3):
        algorithm.train()
    assert [line["iteration"] for line in lines(tmp_path)] == [1, 2, 3, 4]
    whole = (tmp_path / "results.jsonl").read_bytes()
    (tmp_path / "results.jsonl").write_bytes(whole[:-500])
    (run,) = open_runs(tmp_path)
    assert (run.read().iterations.numbers.tolist(), run.read().remarks) == ([1, 2, 3], [])


def test_runs_that_share_a_folder_on_an_object_store(build, store):  # noqa: F811
    for count in (2, 3):
        algorithm = build(recorded(ppo(), store.uri("shared")))
        for _ in range(count):
            algorithm.train()
    runs = open_runs(store.uri("shared"))
    assert sorted(len(run.read().iterations) for run in runs) == [2, 3]
    assert all(len(stint.records) == 1 for run in runs for stint in run.stints)


def test_episodes_of_the_users_called_results_stay_episodes(build, tmp_path, cli):
    algorithm = build(evaluated(ppo()))
    algorithm.evaluate()
    cli("export", algorithm.logdir, "--to", "jsonl", "-o", "results.jsonl")
    build(recorded(ppo(), tmp_path)).train()
    assert len(list(read_episodes(tmp_path))) == 5
    assert len(lines(tmp_path, "results_1.jsonl")) == 1


def paying(folder):
    function = RecordEvaluation(policy_outputs=True)
    config = ppo(Paying).evaluation(evaluation_interval=2, custom_evaluation_function=function)
    return watch(config, folder)


def train(algorithm, means):
    for PAY["mean"] in means:
        algorithm.train()
    return algorithm


@pytest.mark.sample
def test_a_plain_loop_that_is_resumed_is_one_run(build, tmp_path, cli):
    PAY["mean"] = 0
    first = train(build(paying(tmp_path / "run")), [3, 4, 5, 5.9, 5.9, 5.9])
    checkpoint = first.save_to_path(tmp_path / "checkpoint")
    train(first, [7, 7]).stop()
    train(Algorithm.from_checkpoint(checkpoint), [4.4] * 6).stop()

    (run,) = open_runs(tmp_path / "run")
    iterations = run.read().iterations
    assert iterations["episodes/return_mean"][5:] == pytest.approx([5.9] + [4.4] * 6, abs=0.15)
    assert iterations.restores == [7]
    result = check(tmp_path / "run", ignore="constant_observation")
    assert result.trials == ("default",)
    (fall,) = (each for each in result.findings if each.check == "return_fell")
    assert "restored before iteration 7" in fall.measured
    rows = cli("ls", "run", "--json").data
    assert [(row["trial"], row["iteration"]) for row in rows] == [
        ("default", n) for n in range(2, 13, 2)
    ]
    dip = compare(tmp_path / "run", dip=True)
    assert (dip.scores.difference, dip.restores) == (pytest.approx(-1.5), (6,))


def test_two_continuations_of_one_checkpoint_stay_apart(build, tmp_path, cli):
    PAY["mean"] = 0
    checkpoint = train(build(paying(tmp_path / "runs/base")), [1, 2]).save_to_path(tmp_path / "c")
    for name, mean in (("up", 9), ("down", -9)):
        algorithm = build(paying(tmp_path / "runs" / name))
        algorithm.restore_from_path(checkpoint)
        train(algorithm, [mean] * 2)
    means = {
        run.name: run.read().iterations["episodes/return_mean"].round().tolist()
        for run in open_runs(tmp_path / "runs")
    }
    assert means == {"base": [1, 2], "up": [1, 2, 9, 9], "down": [1, 2, -9, -9]}
    (group,) = cli("ls", "runs", "--group", "--json").data
    assert (sorted(group["trials"]), group["continued"]) == (["down", "up"], ["base"])


def test_a_label_that_looks_like_a_value_is_a_label(build, tmp_path, cli):
    algorithm = build(ppo(Script, infos=[{}] * 3, observation=1))
    checkpoint = algorithm.save_to_path(tmp_path / "c")
    labels = ["--label", "ppo lr=0.1", "--label", "ppo lr=0.2"]
    cli("evaluate", checkpoint, checkpoint, *labels, "-n", 2, "-o", "plain")
    assert {(e.condition, e.varied) for e in read_episodes("plain")} == {("", None)}
    assert compare("plain").setup_differences == ()
    cli(
        "evaluate", checkpoint, checkpoint, *labels, "--vary", "observation=1,2", "-n", 2, "-o", "v"
    )
    assert {e.varied["observation"] for e in read_episodes("v")} == {1, 2}
    result = compare("v")
    assert (result.a, list(result.conditions)) == ("ppo lr=0.1", ["observation=1", "observation=2"])
    cli("replay", "v", "--trust")


def test_a_record_that_was_edited(tmp_path):
    folder = Path(shutil.copytree(ROOT / "tests/data/record_1", tmp_path / "run"))
    edited = [line | {"rllib/count": None, "episodes/count": "2"} for line in lines(folder)]
    (folder / "results.jsonl").write_text("".join(f"{json.dumps(e)}\r\n" for e in edited))
    (run,) = open_runs(folder)
    assert run.read().iterations["episodes/count"].tolist() == [2] * 4
    (folder / "run.json").write_text("{")
    with pytest.warns(UserWarning, match=r"run\.json is no run's record"):
        open_runs(folder)
