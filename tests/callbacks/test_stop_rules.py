import math

import pytest
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

from rllib_tools import (
    LogEpisodeStats,
    StopOnEpisode,
    StopOnNonFinite,
    StopOnPlateau,
    StopOnThreshold,
)
from tests.envs import Faulty, Script, Team
from tests.helpers import by_agent, evaluated, ppo, scripted
from tests.setups.algorithms import tiny

NAN = math.nan


def stops_at(algorithm, limit):
    for _ in range(limit):
        result = algorithm.train()
        assert result["done"] == ("stop_reason" in result)
        if result["done"]:
            return result["training_iteration"], result["stop_reason"]
    return None, None


@pytest.mark.parametrize(
    ("rule", "scores", "expected"),
    [
        (StopOnThreshold.options(threshold=-100), [None, NAN, -300, -90, 0], 4),
        (StopOnThreshold.options(threshold=5), [4.9, 5], 2),
        (StopOnThreshold.options(threshold=5, mode="min"), [None, 6, 5], 3),
        (StopOnThreshold.options(threshold=5, hold=2), [6, 4, 6, None, NAN, 6], 6),
        (StopOnPlateau.options(patience=2), [1, 1, 2, None, 2, NAN, 0], 7),
        (StopOnPlateau.options(patience=2, min_delta=1), [1, 1.5, 2.1, 2.5, 3], 5),
        (StopOnPlateau.options(patience=1, warmup=3), [5, 4, 3, 4], 4),
        (StopOnPlateau.options(patience=1, mode="min"), [3, 2, 1, 1], 4),
        (StopOnNonFinite, [None, 1, NAN], 3),
        (StopOnNonFinite, [1, -math.inf], 2),
    ],
    ids=str,
)
def test_a_rule_stops_at_the_right_value(build, said, rule, scores, expected):
    algorithm = build(scripted(scores, rule.options(metric="score")))
    iteration, reason = stops_at(algorithm, len(scores))
    assert iteration == expected
    assert reason.startswith("score ")
    assert said(f"Stopping at iteration {expected}: {reason}")


@pytest.mark.sample
@pytest.mark.parametrize(
    "rule",
    [
        StopOnThreshold.options(metric="score", threshold=0, hold=3),
        StopOnPlateau.options(metric="score", patience=2),
        StopOnEpisode.options(when="any", count=6),
    ],
    ids=str,
)
def test_counters_survive_a_restore(build, tmp_path, rule):
    algorithm = build(scripted([1] * 9, rule))
    assert stops_at(algorithm, 2) == (None, None)
    algorithm.save_to_path(tmp_path)
    restored = Algorithm.from_checkpoint(str(tmp_path))
    assert stops_at(restored, 5)[0] == 3
    restored.stop()


def test_a_repeated_evaluation_does_not_count_twice(build):
    config = ppo().callbacks(StopOnThreshold.options(threshold=0, hold=2))
    assert stops_at(build(evaluated(config, evaluation_interval=3)), 9)[0] == 6


@pytest.mark.expects_fault("the simulator crashed")
def test_a_short_evaluation_does_not_count(build, log):
    fault = {"env_config": {"bad_seed": 1_000_001, "how": "raise", "times": 3}}
    config = ppo(Faulty, log).callbacks(StopOnThreshold.options(threshold=0))
    assert stops_at(build(evaluated(config, overrides=fault)), 3)[0] == 2


def test_a_rule_sees_statistics_whatever_the_order(build):
    rule = StopOnThreshold.options(metric="env_runners/episode_stats/info/score/last", threshold=7)
    assert stops_at(build(ppo().callbacks([rule, LogEpisodeStats])), 1)[0] == 1


@pytest.mark.parametrize(
    "metric", ["evaluation/env_runners/episode_reward_mean", "evaluation/episode_return_mean"]
)
def test_a_misspelt_metric_fails_at_the_first_evaluation(build, metric):
    config = ppo().callbacks(StopOnThreshold.options(threshold=0, metric=metric))
    algorithm = build(evaluated(config, evaluation_interval=2))
    algorithm.train()
    with pytest.raises(
        ValueError, match="Did you mean 'evaluation/env_runners/episode_return_mean'"
    ):
        algorithm.train()


def test_a_metric_that_may_still_come_gets_one_warning(build, said):
    rules = [
        StopOnThreshold.options(threshold=0, metric="env_runners/goals"),
        StopOnPlateau.options(patience=1),
    ]
    assert stops_at(build(ppo().callbacks(rules)), 2) == (None, None)
    assert len(said("no metric 'env_runners/goals' yet")) == len(said("evaluation_interval")) == 1


@pytest.mark.parametrize(
    ("flags", "when", "expected"),
    [
        ((False, True), "truncated", 3),
        ((True, True), "truncated", None),
        ((True, True), "terminated", 3),
        ((True, False), lambda episode: episode.length == 23 == episode.infos[-1]["x"], 3),
    ],
)
def test_stop_on_episode(build, flags, when, expected):
    config = ppo(Script, batch=10, infos=[{"x": t} for t in range(24)], flags=flags)
    assert stops_at(build(config.callbacks(StopOnEpisode.options(when=when))), 5)[0] == expected


def test_stop_on_episode_counts_only_its_source(build):
    config = by_agent(ppo(Team)).callbacks(StopOnEpisode.options(source="evaluation", count=6))
    assert stops_at(build(evaluated(config, evaluation_interval=2)), 5) == (
        4,
        "10 episodes truncated",
    )


class Chatty(PPOTorchLearner):
    def after_gradient_based_update(self, **kwargs):
        super().after_gradient_based_update(**kwargs)
        self.metrics.log_value("own", 1)


def test_a_loss_that_is_not_finite_stops(build):
    config = ppo(Script, batch=10, infos=[{}] * 26, rewards=[1.0] * 15 + [NAN] * 10)
    found = stops_at(build(config.callbacks(StopOnNonFinite).learners(learner_class=Chatty)), 3)
    assert found == (2, "learners/default_policy/total_loss is nan")


def test_an_iteration_without_an_update_or_an_episode_is_not_nan(build, log):
    config = tiny("DQN", log).environment(env_config={"lengths": [100]})
    config.training(num_steps_sampled_before_learning_starts=100)
    rules = [StopOnNonFinite, StopOnNonFinite.options(metric="env_runners/episode_return_mean")]
    assert stops_at(build(config.callbacks(rules)), 6) == (None, None)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (StopOnThreshold, r"write StopOnThreshold.options\(threshold=...\)"),
        (StopOnPlateau, r"write StopOnPlateau.options\(patience=...\)"),
    ],
)
def test_a_rule_that_needs_a_value_fails_the_build(build, make, message):
    with pytest.raises(TypeError, match=message):
        build(ppo().callbacks(make))


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        (StopOnThreshold, {"threshold": "475"}),
        (StopOnThreshold, {"threshold": 1, "mode": "maximum"}),
        (StopOnPlateau, {"patience": 0}),
        (StopOnPlateau, {"patience": 1, "min_delta": -1}),
        (StopOnEpisode, {"when": "done"}),
        (StopOnNonFinite, {"metric": ("a", "b")}),
    ],
)
def test_a_wrong_option_fails_where_it_is_given(rule, options):
    with pytest.raises((TypeError, ValueError), match=list(options)[-1]):
        rule.options(**options)
