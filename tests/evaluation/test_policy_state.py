"""Single ways in which an evaluation could play another policy than training's."""

import inspect
import json
import re
from pathlib import Path

import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module import RLModuleSpec

from rllib_tools import LogResults, RecordEvaluation, SaveBestCheckpoint, read_episodes
from tests.envs import Script
from tests.evaluation.policies import Centre, Sensor, Sensors, Sign
from tests.evaluation.test_record_evaluation import filter_stats, filtered
from tests.helpers import ROOT, evaluated, ppo


def mean_return(evaluation):
    return evaluation["env_runners"]["episode_return_mean"]


def latest(algorithm, count=5):
    return sorted(read_episodes(algorithm.logdir), key=lambda e: e.written_at)[-count:]


def shared_module(config):
    return config.multi_agent(policies={"main"}, policy_mapping_fn=lambda *_, **__: "main")


@pytest.mark.slow
def test_a_filter_behind_a_stateless_connector_on_a_remote_runner(build, said):
    config = ppo(Sign, runners=1, batch=300).training(lr=0.03, num_epochs=4)
    config.env_runners(env_to_module_connector=lambda *_: [FlattenObservations(), MeanStdFilter()])
    config.reporting(metrics_num_episodes_for_smoothing=30)
    algorithm = build(evaluated(config.callbacks(SaveBestCheckpoint), episodes=20))
    while mean_return(result := algorithm.train()) < 9.9:
        assert algorithm.iteration < 30
    assert mean_return(result["evaluation"]) == 10
    assert len(said("RLlib does not merge the state of MeanStdFilter")) == 1
    # RLlib's own checkpoints hold an empty filter here, and the best one must not.
    best = json.loads(Path(algorithm.logdir, "best/best.json").read_text())
    restored = Algorithm.from_checkpoint(best["path"])
    assert mean_return(restored.evaluate()) == best["value"] == 10
    restored.stop()
    assert not said("seen nothing")


@pytest.mark.parametrize("function", [RecordEvaluation(), None], ids=["recorded", "built-in"])
def test_a_restore_to_an_older_checkpoint_scores_what_that_did(build, tmp_path, function):
    config = ppo(Sensor).training(lr=0.02).callbacks(LogResults)
    algorithm = build(evaluated(config.reporting(metrics_num_episodes_for_smoothing=5), function))
    scores = [mean_return(algorithm.train()["evaluation"])]
    algorithm.save_to_path(tmp_path)
    scores += [mean_return(algorithm.train()["evaluation"]) for _ in range(3)]
    algorithm.restore_from_path(str(tmp_path))
    assert mean_return(algorithm.evaluate()) == scores[0] != scores[-1]


@pytest.mark.parametrize("own_mapping", [False, True])
def test_with_no_group_a_new_opponent_plays_unless_evaluation_has_its_own(build, own_mapping):
    overrides = {"policy_mapping_fn": lambda *_, **__: "main"} if own_mapping else {}
    config = shared_module(ppo(Sensors, agents="ab"))
    algorithm = build(evaluated(config, evaluation_interval=None, overrides=overrides))
    algorithm.add_module(
        "v1",
        RLModuleSpec.from_module(algorithm.get_module("main")),
        new_agent_to_module_mapping_fn=lambda agent, *_, **__: "v1" if agent == "b" else "main",
    )
    algorithm.evaluate()
    assert {e.agents["b"]["module"] for e in latest(algorithm)} == {"main" if own_mapping else "v1"}


def test_a_module_kept_from_the_evaluation_runners_stays_away(build):
    algorithm = build(evaluated(shared_module(ppo(Sensors, agents="ab"))))
    algorithm.add_module(
        "v1",
        RLModuleSpec.from_module(algorithm.get_module("main")),
        new_agent_to_module_mapping_fn=lambda *_, **__: "v1",
        add_to_eval_env_runners=False,
    )
    algorithm.evaluate()
    assert {e.agents["b"]["module"] for e in latest(algorithm)} == {"main"}


@pytest.mark.slow
def test_a_restarted_runner_gets_the_added_module_and_mapping(build):
    import ray

    config = evaluated(shared_module(ppo(Sensors, agents="ab")), runners=1)
    algorithm = build(config)
    algorithm.add_module(
        "v1",
        RLModuleSpec.from_module(algorithm.get_module("main")),
        new_agent_to_module_mapping_fn=lambda agent, *_, **__: "v1" if agent == "b" else "main",
    )
    algorithm.evaluate()
    before = latest(algorithm)
    ray.kill(algorithm.eval_env_runner_group._worker_manager.actors()[1], no_restart=False)
    algorithm.evaluate()
    for one, other in zip(before, latest(algorithm), strict=True):
        assert one.evaluation_id != other.evaluation_id
        assert other.agents == one.agents
        assert other.agents["b"]["module"] == "v1"


@pytest.mark.parametrize("interval", [None, 1], ids=["no group", "local group"])
def test_exploration_goes_by_trainings_step_count(build, interval):
    config = DQNConfig().environment(Sensor, env_config={"discrete": True}).debugging(seed=0)
    config.training(epsilon=[[0, 1.0], [200, 0.0]], num_steps_sampled_before_learning_starts=999)
    config.reporting(min_sample_timesteps_per_iteration=300, min_time_s_per_iteration=0)
    actions = []
    for explore in (False, True):
        overrides = {"explore": explore}
        algorithm = build(evaluated(config, overrides=overrides, evaluation_interval=interval))
        algorithm.train()
        algorithm.evaluate()
        actions.append([episode.actions.tolist() for episode in latest(algorithm)])
    # Epsilon is 0 by now, and was 1 at step 0.
    assert actions[0] == actions[1]


@pytest.mark.parametrize(("agents", "warned"), [("ab", []), ("abcd", ["d"])])
def test_agents_that_only_one_side_has(build, said, agents, warned):
    config = shared_module(ppo(Sensors))
    config.env_runners(env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True))
    algorithm = build(evaluated(config, overrides={"env_config": {"agents": agents}}))
    for _ in range(2):
        assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 5
    assert re.findall(r"no statistics of agent '(\w)'", " ".join(said())) == warned


@pytest.mark.slow
def test_a_connector_factory_that_reads_the_env(build):
    def factory(env, spaces, device):
        return MeanStdFilter(clip_by_value=5.0 * env.num_envs)

    config = ppo(runners=1).env_runners(
        create_env_on_local_worker=True, env_to_module_connector=factory
    )
    algorithm = build(evaluated(config))
    assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 5
    assert filter_stats(algorithm.eval_env_runner)[0] > 60


def test_a_filter_that_has_seen_nothing_is_not_frozen_and_says_so(build, said):
    algorithm = build(evaluated(filtered(ppo(Sensor))))
    algorithm.evaluate()
    assert filter_stats(algorithm.eval_env_runner)[0] == 5 * 9
    assert filter_stats(algorithm.env_runner)[0] == 0
    assert len(said("seen nothing")) == 1


def test_without_broadcasts_the_evaluation_keeps_its_own_statistics(build, said):
    config = filtered(ppo(Script, infos=[{}] * 6, observation=50))
    overrides = {"broadcast_env_runner_states": False, "env_config": {"observation": 7}}
    algorithm = build(evaluated(config, overrides=overrides))
    for iteration in (1, 2):
        algorithm.train()
        count, mean = filter_stats(algorithm.eval_env_runner)
        assert (count, mean.tolist()) == (30 * iteration, [7])
    assert len(said("broadcast_env_runner_states=False")) == 1


def test_a_filter_shared_with_training_learns_on(build):
    one = MeanStdFilter()
    algorithm = build(evaluated(ppo().env_runners(env_to_module_connector=lambda *_: one)))
    counts = []
    for _ in range(2):
        algorithm.train()
        counts.append(filter_stats(algorithm.env_runner)[0])
    assert counts[1] >= counts[0] + 60


@pytest.mark.parametrize("envs", [1, 2])
def test_a_connector_that_learns_from_the_sub_env_beside_it_is_named(build, said, envs):
    config = ppo(Sensor, envs=envs).env_runners(env_to_module_connector=lambda *_: Centre())
    build(evaluated(config)).train()
    assert len(said("Centre changes its state")) == envs - 1


def test_going_on_with_the_last_evaluations_episodes_is_refused_by_name(build):
    keep_going = {"evaluation_force_reset_envs_before_iteration": False}
    # With the episodes unit, RLlib's own loop resets too.
    assert build(evaluated(ppo(), **keep_going)).evaluate()["env_runners"]["num_episodes"] == 5
    config = evaluated(ppo(), evaluation_duration_unit="timesteps", **keep_going)
    with pytest.raises(ValueError, match="evaluation_force_reset_envs_before_iteration=False"):
        build(config).evaluate()


def test_the_docs_say_what_becomes_of_each_evaluation_setting():
    names = inspect.signature(AlgorithmConfig.evaluation).parameters
    deprecated = {"evaluation_num_workers"}
    ours = {name for name in names if name.startswith("evaluation_")} - deprecated
    text = (ROOT / "docs/guides/evaluation.md").read_text()
    assert len(ours) > 8
    assert {name for name in ours if f"`{name}" not in text} == set()
