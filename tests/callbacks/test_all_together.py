import json
from pathlib import Path

import pytest
from ray import tune

import rllib_tools as rt
from rllib_tools.training.experiment import build_experiment
from rllib_tools.training.yaml_file import read_yaml
from tests.callbacks.test_hooks import Counts
from tests.envs import Team, Walk
from tests.helpers import assert_same, by_agent, curves, evaluated, ppo, traces
from tests.setups.algorithms import tiny

EVERYTHING = [
    rt.TraceEpisode.options(select="best", source="both"),
    rt.LogEpisodeStats,
    rt.LogResults,
    rt.LogPerEnv.options(every_steps=5),
    rt.StopOnThreshold.options(threshold=0, hold=3),
    rt.StopOnPlateau.options(patience=99),
    rt.StopOnEpisode.options(count=10**6),
    rt.StopOnNonFinite,
    rt.SaveBestCheckpoint,
    Counts,
]


def assert_all_worked(folder, result):
    assert (result["training_iteration"], result["done"]) == (3, True)
    assert "3 times in a row" in result["stop_reason"]
    assert "rllib_tools" not in result
    logged = curves(Path(folder, "results"))
    assert {
        "hooks/on_train_step_end",
        "evaluation/env_runners/episode_stats/truncated_rate",
    } <= set(logged)
    assert list(traces(folder, "evaluation")) == ["iter_000001", "iter_000002", "iter_000003"]
    assert json.loads(Path(folder, "best/best.json").read_text())["value"] > 0
    assert Path(folder, "episode_log.csv").read_text().count("evaluation") == 15


@pytest.mark.sample
@pytest.mark.parametrize("env", [Walk, Team])
def test_in_any_order_and_without_changing_training(build, env):
    def make():
        return by_agent(ppo(Team, envs=2)) if env is Team else ppo(envs=2)

    def train(config):
        algorithm = build(config)
        return algorithm, [algorithm.train() for _ in range(3)][-1]

    plain, _ = train(make())
    for order in (1, -1):
        algorithm, result = train(Counts.attach(evaluated(make().callbacks(EVERYTHING[::order]))))
        assert_all_worked(algorithm.logdir, result)
        ours, theirs = (
            dict(sorted(a.learner_group.get_weights().items())) for a in (algorithm, plain)
        )
        assert_same(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["APPO", "IMPALA", "DQN", "SAC", "async", "parallel"])
def test_in_other_set_ups(build, log, setup):
    config = tiny(setup if setup.isupper() else "PPO", log).callbacks(EVERYTHING)
    config.env_runners(gym_env_vectorize_mode="async" if setup == "async" else "sync")
    parallel = setup == "parallel"
    algorithm = build(
        Counts.attach(
            evaluated(config, runners=int(parallel), evaluation_parallel_to_training=parallel)
        )
    )
    assert_all_worked(algorithm.logdir, [algorithm.train() for _ in range(3)][-1])


@pytest.mark.usefixtures("ray_instance")
@pytest.mark.slow
def test_from_yaml_under_tune(tmp_path):
    (tmp_path / "c.yaml").write_text(
        """
algorithm: PPO
environment: {env: "tests.envs:Walk"}
env_runners: {num_env_runners: 0}
training: {train_batch_size_per_learner: 60, minibatch_size: 30, num_epochs: 1}
evaluation:
  evaluation_interval: 1
  evaluation_duration: 5
  custom_evaluation_function: RecordEvaluation
callbacks:
  - TraceEpisode: {source: both}
  - LogEpisodeStats
  - LogResults
  - LogPerEnv: {every_steps: 5}
  - StopOnThreshold: {threshold: 0, hold: 3}
  - StopOnPlateau: {patience: 99}
  - StopOnEpisode: {count: 1e6}
  - StopOnNonFinite
  - SaveBestCheckpoint
  - tests.callbacks.test_hooks:Counts
"""
    )
    config = build_experiment(read_yaml(tmp_path / "c.yaml")).config
    run_config = tune.RunConfig(
        storage_path=str(tmp_path), stop={"training_iteration": 9}, verbose=0
    )
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    assert_all_worked(result.path, result.metrics)
    assert result.metrics["hooks"]["on_update_end"] > 0
    assert "env_runners/episode_stats/info/x/last" in Path(result.path, "progress.csv").read_text()
