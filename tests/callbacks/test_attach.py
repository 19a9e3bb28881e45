"""Our callbacks cost users neither their own callbacks nor their overrides."""

import pytest
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

import rllib_tools
from rllib_tools import Hooks, LogResults, StopOnEpisode, TraceEpisode
from tests.helpers import evaluated, ppo, shown_in, traces

REQUIRED = {"StopOnPlateau": {"patience": 3}, "StopOnThreshold": {"threshold": 1}}
CALLBACKS = [
    name for name in rllib_tools.__all__ if name.startswith(("Log", "Stop", "Save", "Trace"))
]
OUR_HOOKS = [
    "on_environment_created",
    "on_sample_end",
    "on_algorithm_init",
    "on_evaluate_start",
    "on_evaluate_end",
    "on_train_result",
]


class Curriculum(RLlibCallback):
    def on_train_result(self, *, result, **kwargs):
        result["level"] = 2


@pytest.mark.parametrize("name", CALLBACKS)
def test_attach_adds_a_callback_once(name):
    def configured():
        return getattr(rllib_tools, name).options(**REQUIRED.get(name, {}))

    config, first = ppo().callbacks(Curriculum), configured()
    assert first.attach(config) is config
    configured().attach(config)
    assert config.callbacks_class == [Curriculum, first]


def test_all_that_are_attached_run(build):
    config = ppo().callbacks(Curriculum)
    TraceEpisode.attach(config)
    TraceEpisode(name="second").attach(config)
    algorithm = build(StopOnEpisode.options(when="any").attach(config))
    result = algorithm.train()
    assert (result["level"], result["done"]) == (2, True)
    assert len(traces(algorithm.logdir)) == len(traces(algorithm.logdir, "second/train")) == 1


def test_attach_to_a_plain_config_and_to_a_grid():
    assert "TraceEpisode" in TraceEpisode.attach(ppo()).serialize()["callbacks"]
    config = ppo()
    config.callbacks_class = tune.grid_search([Curriculum, [LogResults]])
    assert TraceEpisode.attach(config).callbacks_class == {
        "grid_search": [[Curriculum, TraceEpisode], [LogResults, TraceEpisode]]
    }
    with pytest.raises(TypeError, match="takes an AlgorithmConfig"):
        TraceEpisode.attach({"lr": 0.1})


@pytest.mark.parametrize("way", ["override", "override with super", "mixin first", "mixin last"])
def test_overriding_rllibs_hooks_stops_neither_side(build, log, way):
    called = []

    def hook(name):
        def method(self, **kwargs):
            called.append(name)
            if way == "override with super":
                getattr(super(mine, self), name)(**kwargs)

        return method

    methods = {name: hook(name) for name in OUR_HOOKS}
    base = TraceEpisode.options(source="both")
    mixin = type("Mixin", (RLlibCallback,), methods)
    bases = {"mixin first": (mixin, base), "mixin last": (base, mixin)}.get(way, (base,))
    mine = type(base)("Mine", bases, methods if len(bases) == 1 else {})
    algorithm = build(evaluated(ppo(log=log).callbacks(mine)))
    algorithm.train()
    assert set(called) == set(OUR_HOOKS)
    for source, mode in (("train", "train"), ("evaluation", "eval")):
        (trace,) = traces(algorithm.logdir, source).values()
        assert shown_in(trace, log.episodes(mode))


def test_a_key_that_is_not_text_is_summed_like_any_other(build):
    class Counting(Hooks):
        def on_train_step(self, event):
            event.log(0, 1, reduce="sum")

    assert build(Counting.attach(ppo(batch=128))).train()["hooks"] == {"0": 128}
