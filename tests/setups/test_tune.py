import json
import os
import signal
from pathlib import Path

import pytest
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.schedulers import PopulationBasedTraining

from rllib_tools import RecordEvaluation, TraceEpisode, episodes_frame, read_episodes
from tests.helpers import assert_all_recorded, evaluated, ppo, shown_in, traces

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


@pytest.mark.slow
def test_population_based_training(tmp_path):
    config = evaluated(ppo().callbacks(TraceEpisode.options(every=1)), episodes=2)
    config.training(lr=tune.grid_search([1e-5, 1e-1]))
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=2,
        quantile_fraction=0.5,
        hyperparam_mutations={"lr": [1e-4, 1e-3]},
        synch=True,
    )
    search = tune.TuneConfig(
        scheduler=scheduler, metric="env_runners/episode_return_mean", mode="max"
    )
    results = fit(config, tmp_path, 5, search)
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
