import json
import os
import signal
from pathlib import Path

import pandas as pd
import pytest
from ray import tune
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.schedulers import PopulationBasedTraining

from rllib_tools import (
    LogEpisodeStats,
    LogPerEnv,
    LogResults,
    RecordEvaluation,
    RecordIncidents,
    SaveBestCheckpoint,
    StopOnPlateau,
    TraceEpisode,
    episodes_frame,
    read_episodes,
)
from tests.helpers import assert_all_recorded, curves, evaluated, ppo, shown_in, traces

pytestmark = pytest.mark.usefixtures("ray_instance")


def fit(config, folder, iterations, tune_config=None, **run):
    run_config = tune.RunConfig(
        name="run",
        storage_path=str(folder),
        stop={"training_iteration": iterations},
        verbose=0,
        **run,
    )
    return tune.Tuner(
        "PPO", param_space=config, run_config=run_config, tune_config=tune_config
    ).fit()


def test_several_trials_write_to_their_persistent_folders(tmp_path, log):
    config = evaluated(ppo(log=log), episodes=3)
    config.callbacks_class = tune.grid_search(
        [TraceEpisode.options(select=s) for s in ("best", "worst")]
    )
    results = fit(config, tmp_path, 2)
    assert (len(results), results.num_errors) == (2, 0)
    for result, select in zip(results, ("best", "worst"), strict=True):
        assert len([shown_in(t, log.episodes("train")) for t in traces(result.path).values()]) == 2
        episodes = list(read_episodes(tmp_path / "run", trial=Path(result.path).name))
        assert [(e.trial, e.iteration) for e in episodes[::3]] == [
            (result.metrics["trial_id"], i) for i in (1, 2)
        ]
        mean = result.metrics["evaluation"]["env_runners"]["episode_return_mean"]
        assert mean == pytest.approx(sum(e.episode_return for e in episodes[3:]) / 3)
        params = json.loads(Path(result.path, "params.json").read_text())
        assert params["callbacks"] == f"TraceEpisode.options(select={select!r})"
        assert params["custom_eval_function"] == "RecordEvaluation()"
        for name in ("result.json", "progress.csv"):
            assert "message" not in Path(result.path, name).read_text().lower()
    table = episodes_frame(tmp_path / "run")
    assert table["run_id"].nunique() == 2
    assert [name for name in table if name.startswith("config/")] == ["config/callbacks"]
    assert table["config/callbacks"].str.contains("worst").tolist() == [False] * 6 + [True] * 6


@pytest.mark.slow
def test_a_relative_output_dir_gets_a_subfolder_a_trial(tmp_path, log, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = ppo(log=log, runners=1).callbacks(TraceEpisode.options(output_dir="out"))
    (result,) = fit(evaluated(config, RecordEvaluation(output_dir="out"), runners=1), tmp_path, 1)
    own = tmp_path / "out" / Path(result.path).name
    assert_all_recorded(list(read_episodes(own)), log.episodes("eval"))
    assert shown_in(traces(own)["iter_000001"], log.episodes("train"))


class KilledOnce(RLlibCallback):
    def on_train_result(self, *, algorithm, result, **kwargs):
        mark = Path(algorithm.config.env_config["mark"])
        if result["training_iteration"] == 7 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_a_killed_trial_resumes_and_both_attempts_stay(tmp_path):
    config = ppo(mark=str(tmp_path / "mark")).callbacks([TraceEpisode, KilledOnce])
    every_fifth = tune.CheckpointConfig(checkpoint_frequency=5)
    assert (
        fit(evaluated(config, episodes=1), tmp_path, 9, checkpoint_config=every_fifth).num_errors
        == 1
    )
    (result,) = tune.Tuner.restore(str(tmp_path / "run"), "PPO", resume_errored=True).fit()
    episodes = list(read_episodes(result.path, strict=True))
    assert [episode.iteration for episode in episodes] == [1, 2, 3, 4, 5, 6, 6, 7, 7, 8, 9]
    assert episodes_frame(result.path)["episode_id"].tolist() == [
        episodes[i].episode_id for i in (0, 1, 2, 3, 4, 6, 8, 9, 10)
    ]
    assert episodes[5].written_at < episodes[6].written_at
    assert len({episode.evaluation_id for episode in episodes}) == 11
    assert len({episode.run_id for episode in episodes}) == 1
    assert list(traces(result.path)) == [f"iter_{i:06}" for i in (1, 2, 4, 8, 9)]


class KeepsItsParts(PPO):
    def reset_config(self, new_config):
        self.config = self.get_default_config().update_from_dict(new_config)
        return True


class SetsUpAgain(PPO):
    def reset_config(self, new_config):
        self.cleanup()
        self.setup(new_config)
        return True


def falling_score(*, algorithm, result, **kwargs):
    """The later trial does better, and each does best in its first iteration."""
    result["score"] = algorithm.config.gamma - result["training_iteration"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "runners"), [(KeepsItsParts, 0), (KeepsItsParts, 1), (SetsUpAgain, 0)]
)
def test_trials_that_share_an_actor_share_no_file_and_no_count(tmp_path, log, kind, runners):
    callbacks = [
        SaveBestCheckpoint.options(metric="score"),
        TraceEpisode.options(every=1),
        RecordIncidents.options(when=bool, limit=1),
        StopOnPlateau.options(metric="score", patience=1),
        *(LogEpisodeStats, LogResults, LogPerEnv),
    ]
    config = ppo(log=log, runners=runners).callbacks(callbacks, on_train_result=falling_score)
    evaluated(config, episodes=2)
    results = tune.Tuner(
        kind,
        param_space=config.training(gamma=tune.grid_search([0.5, 0.9])),
        tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=1),
        run_config=tune.RunConfig(
            storage_path=str(tmp_path), stop={"training_iteration": 5}, verbose=0
        ),
    ).fit()
    assert results.num_errors == 0
    assert len({result.metrics["pid"] for result in results}) == 1
    logged = log.episodes()
    # An iteration ends with its evaluation, so the first trial ends with the fourth such episode.
    end = logged.index([each for each in logged if each.mode == "eval"][3]) + 1
    for result, gamma, own in zip(results, (0.5, 0.9), (logged[:end], logged[end:]), strict=True):
        folder, training = Path(result.path), [each for each in own if each.mode == "train"]
        assert result.metrics["training_iteration"] == 2
        best = json.loads((folder / "best/best.json").read_text())
        assert (best["value"], Path(best["path"]).parent) == (gamma - 1, folder / "best")
        assert Path(best["path"], "algorithm_state.pkl").exists()
        rows = pd.read_csv(folder / "episode_log.csv")
        assert sorted(rows["return"]) == pytest.approx(sorted(each.total for each in own))
        assert len([shown_in(trace, training) for trace in traces(folder).values()]) == 2
        assert [score for _, score in curves(folder / "results")["score"]] == pytest.approx(
            [gamma - 1, gamma - 2]
        )
        lengths = curves(folder / f"per_env/runner_{runners}_env_0")["per_env/length"]
        assert [length for _, length in lengths] == [each.length for each in training]
        stored = [*read_episodes(folder), *read_episodes(folder, incidents=True)]
        assert [each.run_id for each in stored] == [best["run_id"]] * 6
        assert result.metrics["incidents"]["total_lifetime"] == len(training)
        assert len(list(folder.glob("envs/*"))) == 2


def pbt():
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=2,
        quantile_fraction=0.5,
        hyperparam_mutations={"lr": [1e-4, 1e-3]},
        synch=True,
    )
    return tune.TuneConfig(
        scheduler=scheduler, metric="env_runners/episode_return_mean", mode="max"
    )


def print_log(experiment):
    """Prints what Tune and the trials have stored, which pytest shows if the test fails."""
    for path in sorted(experiment.rglob("*")):
        if path.name in ("error.txt", "pbt_global.txt"):
            print(f"--- {path}\n{path.read_text()[-3000:]}")
        elif path.name == "result.json":
            rows = [json.loads(line) for line in path.read_text().splitlines()]
            print(path, [(row["training_iteration"], row["config"]["lr"]) for row in rows])
        elif path.parent.name in ("episodes", "params", "train"):
            print(path)


@pytest.mark.slow
def test_population_based_training(tmp_path):
    config = evaluated(ppo().callbacks(TraceEpisode.options(every=1)), episodes=2)
    config.training(lr=tune.grid_search([1e-5, 1e-1]))
    results = fit(config, tmp_path, 5, pbt())
    print_log(tmp_path / "run")
    assert results.num_errors == 0
    assert Path(tmp_path, "run", "pbt_global.txt").read_text()
    for result in results:
        episodes = list(read_episodes(result.path, strict=True))[::2]
        assert [(e.trial, e.iteration) for e in episodes] == [
            (result.metrics["trial_id"], i) for i in range(1, 6)
        ]
        assert len(traces(result.path)) == 5
        # Tune's own log has the config with which each iteration ran.
        rows = map(json.loads, Path(result.path, "result.json").read_text().splitlines())
        used = {row["training_iteration"]: row["config"]["lr"] for row in rows}
        table = episodes_frame(tmp_path / "run", trial=result.metrics["trial_id"])
        assert dict(zip(table["iteration"], table["config/lr"], strict=True)) == used
    assert episodes_frame(tmp_path / "run")["config/lr"].nunique() > 2
