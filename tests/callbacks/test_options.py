import copy
import inspect
import pickle

import pytest
from ray import cloudpickle

from rllib_tools import TraceEpisode
from tests.helpers import ppo, traces


class Mine(TraceEpisode.options(select="worst")):
    def __init__(self):
        self.results = 0

    def on_train_result(self, **kwargs):
        self.results += 1
        super().on_train_result(**kwargs)


def test_a_configured_callback_prints_as_written():
    configured = TraceEpisode.options(select=len, keys="info/*").options(every=2)
    assert str(configured) == "TraceEpisode.options(keys=['info/*'], select=len, every=2)"
    assert str(TraceEpisode) == "TraceEpisode"
    assert issubclass(configured, TraceEpisode)
    assert inspect.signature(TraceEpisode.options).parameters["select"].default == "any"


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_it_pickles(dumps):
    for callback in (TraceEpisode, TraceEpisode.options(every=3), Mine, Mine.options(every=3)):
        restored = pickle.loads(dumps(copy.deepcopy(callback)))
        assert repr(restored()) == repr(callback())


def test_a_subclass_keeps_the_options_and_needs_no_super_init(build):
    algorithm = build(ppo().callbacks(Mine.options(name="mine")))
    algorithm.train()
    assert repr(algorithm.callbacks[0]) == "Mine(select='worst', name='mine')"
    assert algorithm.callbacks[0].results == len(traces(algorithm.logdir, "mine/train")) == 1


def test_an_instance_works_in_place_of_a_class(build):
    algorithm = build(ppo().callbacks([TraceEpisode(), TraceEpisode(name="second")]))
    algorithm.train()
    assert len(traces(algorithm.logdir)) == len(traces(algorithm.logdir, "second/train")) == 1


def test_a_relative_folder_is_pinned_when_it_is_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    configured = TraceEpisode.options(output_dir="out")
    monkeypatch.chdir("/")
    assert str(tmp_path / "out") in repr(configured())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selekt": "best"}, "no option 'selekt'. Did you mean 'select'"),
        ({"select": "bset"}, "Did you mean 'best'"),
        ({"select": 3}, "Choose from any, first"),
        ({"source": "eval"}, "source='eval' is not known"),
        ({"every": 0}, "every must be 1 or more"),
        ({"keys": [1]}, "list of strings"),
        ({"name": "../up"}, "cannot be a subfolder"),
        ({"name": "train"}, "cannot be a subfolder"),
    ],
)
def test_a_wrong_option_fails_where_it_is_given(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TraceEpisode.options(**options)
