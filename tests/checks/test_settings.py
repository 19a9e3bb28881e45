"""`setting_ignored`, and each row of its table against the installed Ray."""

import dataclasses
import functools
import sys

import pytest
from ray import tune
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from rllib_tools import check
from rllib_tools.analysis.checks import unread_settings
from tests.checks.test_audit import LSTM, SOUND, train_until_it_learns
from tests.helpers import assert_same

KINDS = {
    "PPO": PPOConfig,
    "APPO": APPOConfig,
    "IMPALA": IMPALAConfig,
    "DQN": DQNConfig,
    "SAC": SACConfig,
}
ROWS = [*unread_settings.UNREAD, *unread_settings.UNREAD_DICTS.values()]


def ignored(config):
    return [(each.subject, each.level) for each in check(config).findings]


def path_of(name):
    """The attribute, and the keys within it. `to_dict` has `lambda_` without its underscore."""
    return ["lambda_"] if name == "lambda" else name.split("/")


def value_of(config, name):
    first, *keys = path_of(name)
    return functools.reduce(lambda value, key: value[key], keys, getattr(config, first))


@pytest.mark.parametrize("name", KINDS)
def test_the_table_has_rllibs_defaults_and_they_are_no_finding(name):
    config = KINDS[name]()
    assert ignored(config) == []
    assert ignored(config.rl_module(model_config=DefaultModelConfig())) == []
    for row in unread_settings.UNREAD:
        if name in row.algorithms:
            value = value_of(config, row.name)
            defaults = row.default if isinstance(row.default, tuple) else (row.default,)
            assert (str(value) if isinstance(value, list) else value) in defaults, row.name


@pytest.mark.parametrize("name", KINDS)
def test_each_row_is_found(name):
    config, rows = KINDS[name](), [e for e in unread_settings.UNREAD if name in e.algorithms]
    for row in rows:
        first, *keys = path_of(row.name)
        setattr(config, first, {**getattr(config, first), keys[0]: 7} if keys else 7)
    assert {subject for subject, _ in ignored(config)} >= {row.name for row in rows}


def test_a_modules_input_has_no_previous_action(build):
    config = SOUND["LSTM"]()
    plain = build(config).learner_group.get_weights()
    asked = {**LSTM, "lstm_use_prev_action": True, "lstm_use_prev_reward": True}
    config = SOUND["LSTM"]().rl_module(model_config=asked)
    assert_same(build(config).learner_group.get_weights(), plain)
    assert len(check(config, seconds=0).problems) == 2


def test_a_schedule_counts_env_steps_and_not_those_of_a_replayed_batch():
    config = DQNConfig().training(train_batch_size_per_learner=4096, lr=[[0, 0.0], [2000, 1e-3]])
    assert ignored(config) == []
    assert ignored(config.training(lr=[[0, 0.0], [20, 1e-3]])) == [("lr", "problem")]


def test_the_keys_of_a_model_are_rllibs():
    fields = {each.name for each in dataclasses.fields(DefaultModelConfig)}
    assert fields <= set(unread_settings.MODEL_KEYS)


@pytest.mark.parametrize("name", KINDS)
def test_training_reads_no_setting_of_the_table(build, monkeypatch, tmp_path, name):
    """Notes who reads each while RLlib builds, trains and saves. `gamma` shows that this works."""
    watched = {path_of(row.name)[0] for row in ROWS if name in row.algorithms} | {"gamma"}
    readers = set()

    def note(config, key):
        if key in watched:
            frame = sys._getframe(1)
            while frame.f_code.co_name in ("__getitem__", "get"):
                frame = frame.f_back
            readers.add((key, frame.f_code.co_name))
        return object.__getattribute__(config, key)

    config = SOUND[name]().learners(num_learners=0)
    monkeypatch.setattr(AlgorithmConfig, "__getattribute__", note, raising=False)
    algorithm = build(config)
    train_until_it_learns(algorithm)
    algorithm.save_to_path(tmp_path)
    monkeypatch.undo()
    # These only check a config, copy it or print it.
    passive = ("validate", "_validate", "to_dict", "update_from_dict", "freeze", "__")
    passive += ("_model_config_auto_includes",)
    read = {pair for pair in readers if not pair[1].startswith(passive)}
    assert {key for key, _ in read} == {"gamma"}, read


@pytest.mark.parametrize(
    ("change", "subject", "fix"),
    [
        ({"observation_filter": "MeanStdFilter"}, "observation_filter", "env_to_module_connector"),
        ({"clip_rewards": True}, "clip_rewards", "ClipReward"),
        ({"model": {"use_lstm": True}}, "model/use_lstm", "model_config"),
        ({"entropy_coef": 0.01}, "entropy_coef", "entropy_coeff"),
        ({"_model_config": {"fcnet_hidden": [8]}}, "model_config/fcnet_hidden", "fcnet_hiddens"),
    ],
)
def test_a_dead_setting_is_named_with_its_fix(change, subject, fix):
    (problem,) = check(PPOConfig().update_from_dict(change)).problems
    assert (problem.check, problem.subject) == ("setting_ignored", subject)
    assert fix in problem.advice


def test_a_setting_that_only_costs_speed_is_a_note():
    config = PPOConfig().env_runners(compress_observations=True)
    assert ignored(config) == [("compress_observations", "note")]


def test_each_choice_of_a_grid_is_checked():
    result = check(PPOConfig().environment(clip_rewards=tune.grid_search([None, True])))
    assert (len(result.trials), result.problems[0].trials) == (2, ("variant 2",))


def test_an_experiment_is_checked_without_training(cli, tmp_path):
    (tmp_path / "dead.yaml").write_text(
        "algorithm: PPO\nenvironment: {env: CartPole-v1, clip_rewards: true}\n"
        "run: {stop: {training_iteration: 1}}\n"
    )
    assert "clip_rewards has no effect" in cli("check", "dead.yaml", "--seconds", 0, status=1).out
    assert "clip_rewards has no effect" in cli("train", "dead.yaml", "--check", status=1).out
    assert [path.name for path in tmp_path.iterdir()] == ["dead.yaml"]
