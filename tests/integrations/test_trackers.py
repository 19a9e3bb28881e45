"""W&B offline and MLflow on sqlite, read back by their own code and held to the env's log."""

import json
import math
import re
import socket
import threading
from collections import defaultdict
from pathlib import Path

import imageio.v2 as imageio
import mlflow
import numpy as np
import pytest
import wandb
from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric
from ray import tune
from ray.tune.experiment import Trial

from rllib_tools import (
    LogEpisodeStats,
    RecordEvaluation,
    RecordIncidents,
    SaveBestCheckpoint,
    TraceEpisode,
)
from rllib_tools.integrations import base, feed, worker
from rllib_tools.integrations import mlflow as for_mlflow
from rllib_tools.integrations import wandb as for_wandb
from rllib_tools.output.mlflow_names import is_refused, mlflow_name
from rllib_tools.output.tensorboard import events
from rllib_tools.training.experiment import build_experiment
from rllib_tools.training.yaml_file import read_yaml
from tests.envs import Script, Walk
from tests.helpers import evaluated, ppo, python
from tests.integrations.wandb_log import WandbLog
from tests.setups.test_tune import KilledOnce, fit, pbt


class OddWalk(Walk):
    """Has keys that MLflow refuses, and raises in its 250th step of training."""

    count = 0

    def advance(self, action):
        self.count += 1
        if self.count == 250 and "mode" not in self.config:
            raise ZeroDivisionError("the simulator broke")
        *rest, info = super().advance(action)
        return *rest, {**info, "reward/alive": 1, "speed (m/s)": 2, "speed [m/s]": 3}


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/mlflow.db")
    yield mlflow.MlflowClient()
    mlflow.set_tracking_uri(None)


def history(client, run, key):
    found = sorted(client.get_metric_history(run.info.run_id, key), key=lambda each: each.step)
    return [(each.step, each.value) for each in found]


def worst_of(logged, iteration, count=3):
    return min(logged[(iteration - 1) * count : iteration * count], key=lambda each: each.total)


def assert_films(path, logged):
    shades = [frame.mean() for frame in imageio.get_reader(path)]
    assert shades == pytest.approx(np.arange(logged.length + 1) * 10, abs=3)


@pytest.mark.usefixtures("ray_instance")
@pytest.mark.slow
def test_a_trial_that_dies_in_both_trackers(client, log, tmp_path, said):
    config = ppo(OddWalk, log, **{"wind (m/s)": 3}).environment(disable_env_checking=True)
    config.callbacks([LogEpisodeStats, RecordIncidents, SaveBestCheckpoint])
    evaluated(config, RecordEvaluation(output_dir=tmp_path / "out"), episodes=3)
    options = {"video": True, "keys": ["info/*", "obs/1", "reward/step"]}
    loggers = [
        for_mlflow.MLflowEpisodeLogger(client.tracking_uri, experiment_name="e", **options),
        for_wandb.WandbEpisodeLogger(project="p", dir=str(tmp_path), every=3, **options),
    ]
    (result,) = fit(config, tmp_path, 9, callbacks=loggers)
    assert "the simulator broke" in str(result.error)
    assert not said("failed") + said("did not reach")
    logged, rows = log.episodes("eval"), Path(result.path, "result.json").read_text().splitlines()
    means = [json.loads(row)["evaluation"]["env_runners"]["episode_return_mean"] for row in rows]
    assert len(means) == 4

    (run,) = client.search_runs([client.get_experiment_by_name("e").experiment_id])
    assert run.info.status == "FAILED"
    mean_key = "evaluation/env_runners/episode_return_mean"
    assert history(client, run, mean_key) == list(enumerate(means, 1))
    metrics = run.data.metrics
    stats = "env_runners/episode_stats/info/"
    odd = [v for k, v in metrics.items() if re.fullmatch(rf"{stats}.*-[0-9a-f]{{8}}.*/mean", k)]
    assert (metrics[f"{stats}reward/alive/mean"], sorted(odd)) == (1, [2, 3])
    assert [v for k, v in run.data.params.items() if k.startswith("env_config/wind")] == ["3"]
    assert {key[-1] for key in metrics if key.startswith("episode/")} == {"1", "2", "4"}
    files = Path(client.download_artifacts(run.info.run_id, "", str(tmp_path)))
    for iteration in (1, 2, 4):
        worst, label = worst_of(logged, iteration), f"iter_{iteration:06}"
        observed = history(client, run, f"episode/evaluation/obs/1/{label}")
        assert observed == list(enumerate(each[1] for each in worst.observations))
        assert history(client, run, f"episode/evaluation/info/score/{label}") == [(worst.length, 7)]
        assert_films(files / f"videos/{label}.mp4", worst)
    table = client.load_table(run.info.experiment_id, "episodes/iter_000003.json")
    assert table["episode_return"].tolist() == pytest.approx([e.total for e in logged[6:9]])
    incidents = client.load_table(run.info.experiment_id, "incidents/iter_000005_exception.json")
    assert "ZeroDivisionError: the simulator broke" in incidents["traceback"].item()
    assert (files / "best.json").read_text() == Path(result.path, "best/best.json").read_text()
    assert '"num_episodes":12' in (files / "report.html").read_text()

    kept = WandbLog(tmp_path)
    assert [(row["_step"], row[mean_key]) for row in kept.rows] == list(enumerate(means, 1))
    for iteration, row in enumerate(kept.rows, 1):
        played = logged[3 * iteration - 3 : 3 * iteration]
        assert kept.table(row["episodes"])["seed"] == [each.seed for each in played]
        assert ("episode_video" in row) == ("episode_steps/evaluation" in row) == (iteration == 3)
    worst, row = worst_of(logged, 3), kept.rows[2]
    assert kept.table(row["episode_steps/evaluation"])["reward/step"] == [None, *worst.rewards]
    chart = kept.table(row["episode_evaluation/obs/1_table"])
    assert chart["value"] == [each[1] for each in worst.observations]
    assert kept.charts["episode_evaluation/obs/1"] == {
        "x": "step",
        "y": "value",
        "stroke": "iteration",
    }
    assert_films(kept.files / row["episode_video"]["path"], worst)
    assert "the simulator broke" in kept.table(kept.rows[-1]["incidents"])["what"][0]
    assert (kept.files / "best.json").read_text() == (files / "best.json").read_text()
    assert '"num_episodes":12' in (kept.files / kept.rows[-1]["report"]["path"]).read_text()


@pytest.mark.slow
def test_a_plain_loop_sends_what_trace_episode_chose(build, client, log, tmp_path, said):
    options = {"select": "longest", "source": "both", "output_dir": tmp_path / "shared"}
    config = ppo(log=log).callbacks(TraceEpisode.options(**options))
    evaluated(config, RecordEvaluation(output_dir=tmp_path / "shared"), episodes=3)
    build(config).train()  # another run in the same folder
    log.take("train"), log.take("eval")
    algorithm, longest = build(config), defaultdict(list)
    with (
        wandb.init(project="p", dir=tmp_path) as own,
        mlflow.start_run(experiment_id="0") as run,
        for_wandb.EpisodeSender(algorithm, own, keys=["obs/1"]) as one,
        for_mlflow.EpisodeSender(algorithm, run, video=True) as other,
    ):
        for _ in range(3):
            algorithm.train()
            for source, mode in (("train", "train"), ("evaluation", "eval")):
                longest[source].append(max(log.take(mode), key=lambda each: each.length))
            one.send()
            other.send()
    assert not said("failed")
    kept = WandbLog(tmp_path)
    labels = ["iter_000001_2", "iter_000002", "iter_000003"]
    for source, episodes in longest.items():
        expected = [list(enumerate(each[1] for each in e.observations)) for e in episodes]
        assert [history(client, run, f"episode/{source}/obs/1/{n}") for n in labels] == expected
        chart = kept.table(kept.rows[-1][f"episode_{source}/obs/1_table"])
        lines = defaultdict(list)
        for step, value, label in zip(*chart.values(), strict=True):
            lines[label].append((step, value))
        assert lines == dict(zip(labels, expected, strict=True))
    tables = client.list_artifacts(run.info.run_id, "episodes")
    assert [each.path for each in tables] == [f"episodes/{label}.json" for label in labels]
    path = client.download_artifacts(run.info.run_id, "videos/iter_000003.mp4", str(tmp_path))
    assert_films(path, longest["evaluation"][-1])


@pytest.mark.slow
@pytest.mark.usefixtures("ray_instance")
@pytest.mark.expects_fault("a trial's end")
def test_a_trial_that_cannot_be_built_has_no_episodes_to_miss(tmp_path, said):
    logger = for_wandb.WandbEpisodeLogger(project="p", dir=str(tmp_path))
    config = evaluated(ppo()).environment("NoSuchEnv-v0")
    assert fit(config, tmp_path, 1, callbacks=[logger]).num_errors == 1
    assert not said("last episodes")


@pytest.mark.slow
@pytest.mark.usefixtures("ray_instance")
def test_a_restored_trial_sends_only_what_is_new(tmp_path, log):
    config = ppo(log=log, mark=str(tmp_path / "mark")).callbacks([TraceEpisode, KilledOnce])
    logger = for_wandb.WandbEpisodeLogger(project="p", dir=str(tmp_path), keys=["obs/1"])
    every_fifth = tune.CheckpointConfig(checkpoint_frequency=5)
    evaluated(config, episodes=1)
    fit(config, tmp_path, 8, checkpoint_config=every_fifth, callbacks=[logger])
    (tmp_path / "wandb").rename(tmp_path / "before")
    log.take("eval")
    tune.Tuner.restore(str(tmp_path / "run"), "PPO", resume_errored=True).fit()

    kept = WandbLog(tmp_path)
    assert [row["_step"] for row in kept.rows] == [6, 7, 8]
    for row, played in zip(kept.rows, log.episodes("eval"), strict=True):
        assert [key for key in row if key.startswith("episodes")] == ["episodes"]
        assert kept.table(row["episodes"])["episode_return"] == [played.total]
    tables = [row[key] for row in kept.rows for key in row if key.startswith("episode_steps")]
    assert [kept.table(each)["iteration"][0] for each in tables] == ["iter_000008"]


@pytest.mark.sample
def test_wandb_gets_every_chart_whatever_the_length_of_its_name(build, tmp_path):
    names = ["a" * 89 + "1", "a" * 89 + "2", "b" * 300, "\u901f" * 90, "c" * 70, "z"]
    infos = [{name: 10 * i + t for i, name in enumerate(names)} for t in range(3)]
    algorithm = build(evaluated(ppo(Script, infos=infos), episodes=1))
    with (
        wandb.init(project="p", dir=tmp_path, id="a_trial_id_00000") as run,
        for_wandb.EpisodeSender(algorithm, run, keys=["info/*"]),
    ):
        algorithm.evaluate()
    kept = WandbLog(tmp_path)
    charted = [kept.table(kept.rows[-1][f"{key}_table"])["value"] for key in kept.charts]
    assert sorted(charted) == [[info[name] for info in infos] for name in names]
    assert f"episode_evaluation/info/{'c' * 70}" in kept.charts


@pytest.mark.parametrize(("bound", "value", "num_keys"), [("METRICS", 60, 60), ("POINTS", 100, 33)])
def test_mlflow_gets_a_bounded_number_of_metrics_and_the_rest_as_tables(
    build, client, monkeypatch, said, bound, value, num_keys
):
    monkeypatch.setattr(for_mlflow, f"MAX_{bound}", value)
    infos = [{f"k{i}": 10 * i + t for i in range(370)} for t in range(3)]
    algorithm = build(evaluated(ppo(Script, batch=4, infos=infos), episodes=1))
    with (
        mlflow.start_run(experiment_id="0") as run,
        for_mlflow.EpisodeSender(algorithm, run, every=1, keys=["info/*", "reward/step"]),
    ):
        for _ in range(4):
            algorithm.train()
    keys = client.get_run(run.info.run_id).data.metrics
    assert len(keys) in (num_keys, num_keys + 1)  # a reward has one point fewer than an info
    assert len(keys) <= for_mlflow.MAX_METRICS
    assert sum(len(history(client, run, key)) for key in keys) <= for_mlflow.MAX_POINTS
    assert len([key for key in keys if key.endswith("iter_000001")]) == 25
    assert history(client, run, "episode/evaluation/reward/step/iter_000001") == [(1, 1), (2, 1)]
    table = client.load_table("0", "episode_steps/evaluation/iter_000004.json")
    assert table["info/k369"].tolist() == [3690, 3691, 3692]
    assert len(said("episode_steps/")) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("ray_instance")
def test_mlflow_shows_what_pbt_has_changed(client, tmp_path):
    config = ppo().training(lr=tune.grid_search([1e-5, 1e-2]))
    logger = for_mlflow.MLflowEpisodeLogger(client.tracking_uri, experiment_name="e")
    results = fit(config, tmp_path, 3, pbt(), callbacks=[logger])
    runs = client.search_runs([client.get_experiment_by_name("e").experiment_id])
    shown = [run.data.tags.get("current/lr", run.data.params["lr"]) for run in runs]
    assert sorted(map(float, shown)) == sorted(each.metrics["config"]["lr"] for each in results)
    changed = [tag for run in runs for tag in run.data.tags if tag.startswith("current/")]
    assert "current/lr" in changed
    assert sorted(float(run.data.params["lr"]) for run in runs) == [1e-5, 1e-2]


@pytest.mark.parametrize(
    ("at_end", "parameter", "tag"), [(False, "0.01", "0.001"), (True, "0.001", None)]
)
def test_a_late_mlflow_gets_the_config_that_a_trial_started_with(client, at_end, parameter, tag):
    logger = for_mlflow.MLflowEpisodeLogger(
        client.tracking_uri, experiment_name="e", log_params_on_trial_end=at_end
    )
    logger.setup()
    caught_up = threading.Event()
    logger._worker.submit("earlier results", caught_up.wait)
    trial = Trial("PPO", stub=True)
    for lr in (0.01, 0.001):
        trial.set_config({"lr": lr})
        logger.log_trial_start(trial)
    logger._worker.submit("the end", lambda: logger._end(trial, failed=False))
    caught_up.set()
    logger.on_experiment_end([trial])
    (run,) = client.search_runs([client.get_experiment_by_name("e").experiment_id])
    assert (run.data.params["lr"], run.data.tags.get("current/lr")) == (parameter, tag)


@pytest.mark.sample
def test_a_trace_of_0_2_is_sent(build, client, log, monkeypatch, said):
    monkeypatch.setattr(events, "data", lambda facts: b"")  # all that its file lacks
    config = ppo(log=log).callbacks(TraceEpisode.options(source="evaluation"))
    algorithm = build(evaluated(config, episodes=1))
    with (
        mlflow.start_run(experiment_id="0") as run,
        for_mlflow.EpisodeSender(algorithm, run, video=True),
    ):
        algorithm.train()
    (played,) = log.episodes("eval")
    observed = history(client, run, "episode/evaluation/obs/1/iter_000001")
    assert observed == list(enumerate(each[1] for each in played.observations))
    assert len(said("gets no video")) == 1


def test_the_amount_is_bounded_and_a_nan_stays_one(build, client, monkeypatch, said):
    monkeypatch.setattr(feed, "MAX_VALUES", 12)
    infos = [{"a": math.nan if t == 2 else t, "b": t, "c": t} for t in range(6)]
    algorithm = build(evaluated(ppo(Script, batch=10, infos=infos), episodes=1))
    with mlflow.start_run(experiment_id="0") as run, for_mlflow.EpisodeSender(algorithm, run):
        for _ in range(9):
            algorithm.train()
    keys = client.get_run(run.info.run_id).data.metrics
    assert set(keys) == {
        f"episode/evaluation/info/{name}/iter_{i:06}" for name in "ab" for i in (1, 2, 4, 8, 9)
    }
    assert math.isnan(history(client, run, "episode/evaluation/info/a/iter_000009")[2][1])
    assert "which leaves out info/c" in said("keys=")[0]


@pytest.mark.slow
@pytest.mark.usefixtures("ray_instance")
@pytest.mark.parametrize("state", ["hangs", "is down"])
@pytest.mark.expects_fault("127.0.0.1", "MLflow has no run")
def test_a_server_that_does_not_answer_holds_up_nothing(tmp_path, monkeypatch, said, state):
    monkeypatch.setattr(base, "_SETUP_SECONDS", 0.5)
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 1)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if state == "hangs":
            server.listen()
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        logger = for_mlflow.MLflowEpisodeLogger(address, experiment_name="e")
        (result,) = fit(evaluated(ppo()), tmp_path, 3, callbacks=[logger])
    assert (result.error, result.metrics["training_iteration"]) == (None, 3)
    assert said("did not reach MLflow")
    for thread in threading.enumerate():
        if thread.name == "rllib_tools MLflow":
            thread.join()
    mlflow.set_tracking_uri(None)


@given(st.lists(st.text("a/.%2F (é", max_size=5) | st.text(min_size=245, max_size=255)))
def test_any_name_becomes_one_of_its_own_that_mlflow_takes(names):
    names = {*names, *map(mlflow_name, names)}
    assert len(set(map(mlflow_name, names))) == len(names)
    for name in names:
        _validate_metric(mlflow_name(name), 0.0, 0, 0)
        assert mlflow_name(name) == name or is_refused(name) or "--" in name


def test_mistakes_show_at_the_start(client, tmp_path):
    with pytest.raises(ValueError, match="Did you mean 'worst'"):
        for_wandb.WandbEpisodeLogger(project="p", select="wrost")
    with pytest.raises(ValueError, match="project"):
        for_wandb.WandbEpisodeLogger().setup()
    program = "import sys; sys.modules['wandb'] = None; import rllib_tools.integrations.wandb"
    assert "pip install '.[wandb]'" in python("-c", program, check=False).stderr


def test_yaml_names_them(tmp_path):
    text = "algorithm: PPO\nenvironment: {env: CartPole-v1}\nrun:\n  callbacks:\n    - %s\n"
    (tmp_path / "c.yaml").write_text(text % "WandbEpisodeLogger: {project: p, select: best}")
    (logger,) = build_experiment(read_yaml(tmp_path / "c.yaml")).run_config.callbacks
    assert (isinstance(logger, tune.Callback), logger.project) == (True, "p")
    (tmp_path / "c.yaml").write_text(text % "MlflowEpisodeLogger")
    with pytest.raises(ValueError, match="Did you mean 'MLflowEpisodeLogger'"):
        build_experiment(read_yaml(tmp_path / "c.yaml"))
