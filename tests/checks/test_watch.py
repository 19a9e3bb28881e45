"""What `watch` does to a config."""

import copy
import pickle

import cloudpickle
import pytest
from ray import tune
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_tools import (
    LogEpisodeStats,
    LogResults,
    RecordEvaluation,
    RecordIncidents,
    SaveBestCheckpoint,
    TraceEpisode,
    watch,
)
from rllib_tools.callbacks.audit import Audit
from rllib_tools.callbacks.options import settings_of
from rllib_tools.training.experiment import build_experiment
from tests.helpers import ppo

OURS = [TraceEpisode, LogEpisodeStats, LogResults, RecordIncidents, SaveBestCheckpoint, Audit]


class Mine(RLlibCallback):
    pass


def names(callbacks):
    return [getattr(each, "__name__", type(each).__name__) for each in callbacks]


def folders(config):
    settings = filter(None, map(settings_of, config.callbacks_class[:-1]))
    return {each.output_dir for each in (*settings, config.custom_evaluation_function)}


def test_it_turns_everything_on_in_one_folder(tmp_path, said):
    config = ppo()
    assert watch(config, tmp_path, when="length > 3") is config
    assert names(config.callbacks_class) == names(OURS)
    assert folders(config) == {str(tmp_path)}
    assert settings_of(config.callbacks_class[3]).when == "length > 3"
    assert config.custom_evaluation_function.policy_outputs
    assert config.custom_evaluation_function.budget == 0.02
    assert config.evaluation_interval is None
    assert config.get_evaluation_config_object().explore is False
    assert names(watch(config).callbacks_class) == names(OURS)
    assert not said()


def test_it_keeps_what_is_set(tmp_path, said):
    config = ppo().callbacks([Mine, TraceEpisode(select="worst"), RecordIncidents.options(limit=1)])
    config.evaluation(
        evaluation_interval=2,
        evaluation_config={"explore": True},
        custom_evaluation_function=RecordEvaluation(seed=7),
    )
    watch(config, tmp_path, when="length > 3")
    mine, trace, incidents, *added = config.callbacks_class
    assert (mine, settings_of(trace).select, settings_of(incidents).limit) == (Mine, "worst", 1)
    assert settings_of(incidents).when == "length > 3"
    assert names(added) == ["LogEpisodeStats", "LogResults", "SaveBestCheckpoint", "Audit"]
    assert (config.evaluation_interval, config.evaluation_config) == (2, {"explore": True})
    assert (config.custom_evaluation_function.seed, folders(config)) == (7, {str(tmp_path)})
    assert len(said()) == len(said("policy_outputs=True")) == 1


def test_an_output_dir_that_is_given_once_holds_for_all(tmp_path):
    config = watch(ppo().callbacks(TraceEpisode.options(output_dir=tmp_path)))
    assert folders(config) == {str(tmp_path)}


def test_it_says_what_it_could_not_apply(tmp_path, said):
    theirs = RecordIncidents.options(when="length > 1", output_dir=tmp_path / "other")
    config = watch(ppo().callbacks(theirs), tmp_path, when="length > 3")
    assert config.callbacks_class[0] is theirs
    assert said("leaves its own `when` out")
    assert said("does not write to")


def test_a_function_of_the_users_plays_as_it_did(said):
    config = watch(ppo().evaluation(evaluation_interval=1, custom_evaluation_function=print))
    assert (config.custom_evaluation_function, config.evaluation_config) == (print, None)
    assert said("records no evaluation episodes")


@pytest.mark.parametrize(
    ("config", "remark"),
    [
        (lambda: ppo().evaluation(evaluation_duration="auto"), "evaluation_duration='auto'"),
        (lambda: ppo().evaluation(evaluation_interval=0), "no best checkpoint"),
        (lambda: BCConfig().offline_data(input_="data"), "there is no env"),
    ],
)
def test_what_cannot_work_is_left_out(config, remark, said):
    assert "SaveBestCheckpoint" not in names(watch(config()).callbacks_class)
    assert said(remark)


def test_each_choice_of_a_grid_is_watched():
    config = ppo()
    config.callbacks_class = tune.grid_search([Mine, LogResults])
    config.evaluation_config = tune.grid_search([{"explore": True}, {}])
    watch(config)
    assert [len(each) for each in config.callbacks_class["grid_search"]] == [7, 6]
    assert config.evaluation_config == tune.grid_search([{"explore": True}, {"explore": False}])


def test_callbacks_that_are_set_afterwards_stand_beside_ours(tmp_path):
    watched = watch(ppo(), tmp_path)
    for config in (watched.copy(), copy.deepcopy(watched), watched):
        assert names(config.callbacks(Mine).callbacks_class) == ["Mine", *names(OURS)]
        config.callbacks([Mine, TraceEpisode.options(select="worst")])
        assert names(config.callbacks_class) == ["Mine", *names(OURS)]
        assert settings_of(config.callbacks_class[1]).select == "worst"
        assert folders(config) == {str(tmp_path)}
    unpickled = pickle.loads(cloudpickle.dumps(watched))
    assert (type(unpickled), len(unpickled.callbacks_class)) == (PPOConfig, 7)


def test_an_algorithm_that_is_built_gets_the_line_to_write(build):
    algorithm = build(ppo())
    for given, error in ((algorithm, TypeError), (algorithm.config, ValueError)):
        with pytest.raises(error, match=r"algorithm = watch\(config\)\.build_algo\(\)"):
            watch(given)
    assert len(watch(algorithm.config.copy(copy_frozen=False)).callbacks_class) == 6


def test_a_mistake_changes_nothing():
    config = ppo()
    with pytest.raises(ValueError, match="length >"):
        watch(config, when="length >")
    assert config.custom_evaluation_function is None
    with pytest.raises(TypeError, match="PPOConfig"):
        watch({"env": "CartPole-v1"})
    with pytest.raises(ValueError, match="new API stack"):
        watch(config.api_stack(False, False))


def test_it_is_a_section_in_yaml(tmp_path):
    def built(section):
        sections = {"watch": section, "algorithm": "PPO", "environment": {"env": "CartPole-v1"}}
        return build_experiment(sections | {"callbacks": ["StopOnNonFinite"]}).config

    assert names(built(None).callbacks_class) == ["StopOnNonFinite", *names(OURS)]
    assert isinstance(built(True).custom_evaluation_function, RecordEvaluation)
    assert built(False).custom_evaluation_function is None
    function = built({"output_dir": str(tmp_path)}).custom_evaluation_function
    assert function.output_dir == str(tmp_path)
    with pytest.raises(Exception, match="output_dir"):
        built({"outputdir": "run"})
