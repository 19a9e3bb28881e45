import numpy as np
import pytest
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

from rllib_tools import Hooks
from rllib_tools.capture import tap
from tests.envs import Team
from tests.helpers import assert_records, assert_same, by_agent, evaluated, ppo
from tests.setups.algorithms import tiny

NAMES = [name for name in vars(Hooks) if name.startswith("on_")]


def counting(name):
    def hook(self, event):
        event.log(name, 1, reduce="sum")

    return hook


class Counts(Hooks):
    vars().update({name: counting(name) for name in NAMES})


@pytest.mark.sample
@pytest.mark.parametrize(
    "name",
    ["PPO", "DQN", "SAC", *(pytest.param(n, marks=pytest.mark.slow) for n in ("remote", "APPO"))],
)
def test_every_hook_fires_as_often_as_it_should(build, log, name):
    config = tiny("PPO" if name == "remote" else name, log)
    if name == "remote":
        config.learners(num_learners=1).env_runners(num_env_runners=1)
    algorithm = build(Counts.attach(evaluated(config)))
    while "on_update_end" not in (result := algorithm.train()).get("hooks", {}):
        # APPO iterates on while its learner is still starting, which a busy machine draws out.
        assert result["training_iteration"] < (500 if name == "APPO" else 50)
        log.take("eval")
    counts, evaluation = result["hooks"], result["evaluation"]["hooks"]
    assert len(NAMES) == len(counts) + len(evaluation) == 9
    assert counts["on_train_step"] == result["env_runners"]["num_env_steps_sampled"]
    assert counts["on_train_episode_info"] == result["env_runners"]["num_episodes"]
    assert counts["on_update_start"] == counts["on_update_end"] == counts["on_update_agent_wise"]
    minibatch = config.minibatch_size or config.train_batch_size_per_learner
    trained = result["learners"]["default_policy"]["num_module_steps_trained"]
    # APPO's batches are a few steps longer than asked for.
    assert 1 <= trained / (counts["on_update_end"] * minibatch) <= (1.5 if name == "APPO" else 1)
    assert counts["on_train_epochs_end"] == (
        1 if name in ("PPO", "remote") else counts["on_update_end"]
    )
    assert counts["on_train_step_end"] == evaluation["on_test_end"] == 1
    assert evaluation["on_test_step"] == sum(episode.length for episode in log.episodes("eval"))
    assert "rllib_tools_parcels" not in repr(result["learners"])


@pytest.mark.parametrize("multi_agent", [False, True])
def test_events_hold_what_happened(build, log, multi_agent):
    seen = {name: [] for name in NAMES}

    def keeping(name):
        return lambda self, event: seen[name].append(event)

    hooks = type(Hooks)("Keeps", (Hooks,), {name: keeping(name) for name in NAMES})
    config = by_agent(ppo(Team, log)) if multi_agent else ppo(log=log)
    result = build(hooks.attach(evaluated(config))).train()

    for mode, name in (("train", "on_train_step"), ("eval", "on_test_step")):
        first = log.episodes(mode)[0]
        steps = seen[name][: first.length]
        assert [(s.step, s.runner, s.env) for s in steps] == [
            (t + 1, 0, 0) for t in range(first.length)
        ]
        flags = [(s.terminated, s.truncated) for s in steps]
        assert [tuple(f["__all__"] if multi_agent else f for f in pair) for pair in flags] == [
            *[(False, False)] * (first.length - 1),
            (first.terminated, first.truncated),
        ]
        assert_same(
            [[s.observation, s.action, s.reward, s.info] for s in steps],
            [
                list(step)
                for step in zip(
                    first.observations[1:],
                    first.actions,
                    first.rewards,
                    first.infos[1:],
                    strict=True,
                )
            ],
        )
    for event, logged in zip(seen["on_train_episode_info"], log.episodes("train"), strict=True):
        assert_records(event.episode, logged)
        assert isinstance(event.episode.observations, list if multi_agent else np.ndarray)
    (evaluation,) = seen["on_test_end"]
    assert [(e.episode_return, e.length) for e in evaluation.episodes] == [
        (e.total, e.length) for e in log.episodes("eval")
    ]
    modules = {"first", "rest"} if multi_agent else {"default_policy"}
    (round_end,), last = seen["on_train_epochs_end"], seen["on_update_end"][-1]
    assert (
        round_end.losses == last.losses == {m: result["learners"][m]["total_loss"] for m in modules}
    )
    assert round_end.num_updates == len(seen["on_update_start"]) > 1
    assert {
        e.module_id: e.loss for e in seen["on_update_agent_wise"][-len(modules) :]
    } == last.losses
    assert seen["on_update_start"][-1].batch is last.batch
    assert seen["on_train_step_end"][0].result is result


@pytest.mark.parametrize("name", NAMES)
def test_stop_from_any_hook(build, name):
    hooks = type(Hooks)("Stops", (Hooks,), {name: lambda self, event: event.stop("enough")})
    result = build(hooks.attach(evaluated(ppo()))).train()
    assert (result["done"], result["stop_reason"]) == (True, "enough")


class Lengths(Hooks):
    def __init__(self):
        self.count = 0

    def on_train_episode_info(self, event):
        self.count += 1
        for reduce in ("mean", "min", "max"):
            event.log(reduce, event.episode.length, reduce)


@pytest.mark.slow
def test_logged_values_are_exact_over_runners(build, log):
    result = build(Lengths.attach(ppo(log=log, runners=2))).train()
    lengths = [episode.length for episode in log.episodes()]
    assert result["hooks"] == pytest.approx(
        {"mean": np.mean(lengths), "min": min(lengths), "max": max(lengths)}
    )


def test_attach_keeps_what_is_there_and_hooks_not_overridden_cost_nothing(build):
    class Own(PPOTorchLearner):
        pass

    class Quiet(Hooks):
        def on_train_step_end(self, event):
            event.log("seen", 1)

    config = Quiet.attach(ppo().learners(learner_class=Own))
    algorithm = build(config)
    assert algorithm.train()["hooks"] == {"seen": 1}
    assert config.learner_class is Own
    assert not hasattr(algorithm.env_runner, tap._ATTRIBUTE)
    Counts.attach(Counts.attach(config))
    assert config.callbacks_class[-2:] == [Quiet, Counts]
    assert config.learner_class.__bases__[1] is Own


def test_update_hooks_without_attach_fail_the_build(build):
    with pytest.raises(ValueError, match=r"Counts.attach\(config\)"):
        build(ppo().callbacks(Counts))


def test_a_misspelt_hook_fails_where_it_is_written():
    with pytest.raises(TypeError, match="Did you mean 'on_train_step'"):
        type(Hooks)("Slip", (Hooks,), {"on_train_stpe": lambda self, event: None})


@pytest.mark.parametrize("name", ["on_train_step", "on_update_end", "on_train_step_end"])
@pytest.mark.expects_fault("ZeroDivisionError")
def test_a_hook_that_raises_is_reported_once(build, said, name):
    hooks = type(Hooks)("Raises", (Hooks,), {name: lambda self, event: 1 / 0})
    algorithm = build(hooks.attach(ppo()))
    assert not any(algorithm.train()["done"] for _ in range(2))
    assert len(said("ZeroDivisionError")) == 1
