"""The audit on real training: a fault for each check, and sound setups that must stay quiet."""

import functools

import numpy as np
import pytest
import torch
from ray import tune
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

from rllib_tools import check, watch
from tests.checks import faults
from tests.checks.faults import with_net
from tests.checks.runs import found, reasons
from tests.envs import Endless, Team, Turns
from tests.helpers import HAS_WRONG_TARGETS, assert_same, by_agent, needs_right_targets, ppo

AUDITED = {"setting_ignored", "policy_mismatch", "batch_mismatch", "not_trained", "mask_ignored"}
PENDULUM = "Pendulum-v1"
LSTM = {"use_lstm": True, "max_seq_len": 8, "lstm_cell_size": 8, "fcnet_hiddens": [8]}


def cartpole(env="CartPole-v1", **options):
    return ppo(env, **{"envs": 2, "batch": 120} | options).training(vf_clip_param=1e9)


def other(kind, env="CartPole-v1"):
    config = kind().environment(env).env_runners(num_env_runners=0, num_envs_per_env_runner=2)
    config.reporting(min_sample_timesteps_per_iteration=120, min_time_s_per_iteration=0)
    if kind in (DQNConfig, SACConfig):
        config.training(
            num_steps_sampled_before_learning_starts=60, train_batch_size_per_learner=16
        )
        config.env_runners(rollout_fragment_length=10)
    else:
        config.training(train_batch_size_per_learner=40).env_runners(rollout_fragment_length=10)
        config.reporting(min_time_s_per_iteration=0.3)
    return config.rl_module(model_config={"fcnet_hiddens": [8]}).debugging(seed=0)


def before_module(config, connector):
    return config.env_runners(env_to_module_connector=lambda *_, **__: connector())


def with_rewards(change):
    return cartpole(PENDULUM).training(learner_connector=lambda *_: faults.ChangeRewards(change))


def loss_in(result):
    modules = [each for each in result.get("learners", {}).values() if isinstance(each, dict)]
    return next((each["total_loss"] for each in modules if "total_loss" in each), None)


def train_until_it_learns(algorithm):
    """An asynchronous learner may report its first update only after some iterations."""
    results = [algorithm.train()]
    while loss_in(results[-1]) is None:
        results.append(algorithm.train())
    return results


def seeded(algorithm):
    """RLlib leaves the generator of a replay buffer unseeded."""
    if algorithm.local_replay_buffer is not None:
        algorithm.local_replay_buffer.rng = np.random.default_rng(0)
    return algorithm


@pytest.fixture
def train(build, tmp_path):
    """Trains a watched config that does not evaluate."""

    def run(config, iterations=2):
        config = watch(config.evaluation(evaluation_interval=0), tmp_path / "run")
        algorithm = seeded(build(config))
        results = train_until_it_learns(algorithm)
        return algorithm, results + [algorithm.train() for _ in range(iterations - 1)]

    return run


def without_rays_own(findings):
    """The findings but for this Ray's wrong value targets, and how many those are."""
    others = [each for each in findings if each.subject != "targets" or not HAS_WRONG_TARGETS]
    return others, len(findings) - len(others)


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.slow)


SOUND = {
    "PPO": cartpole,
    "APPO": lambda: other(APPOConfig),
    "IMPALA": lambda: other(IMPALAConfig),
    "DQN": lambda: other(DQNConfig).training(n_step=3),
    "SAC": lambda: (
        other(SACConfig, PENDULUM)
        .env_runners(rollout_fragment_length=3)
        .training(n_step=3, replay_buffer_config={"type": "EpisodeReplayBuffer"})
    ),
    "LSTM": lambda: cartpole().rl_module(model_config=LSTM),
    "filter": lambda: before_module(cartpole(PENDULUM), MeanStdFilter),
    "frozen layer": lambda: with_net(cartpole(), "frozen"),
    "normalised logits": lambda: with_net(cartpole(), "normalised"),
    "team": lambda: by_agent(cartpole(Team)),
    "turns": lambda: by_agent(cartpole(Turns)),
    "mask": lambda: cartpole(faults.Masked).rl_module(
        rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule)
    ),
}
REMOTE = {
    "remote PPO": lambda: cartpole(runners=1).learners(num_learners=1),
    "remote APPO": lambda: other(APPOConfig).env_runners(num_env_runners=1),
    "two learners": lambda: cartpole(runners=2).learners(num_learners=2),
    "remote LSTM": lambda: SOUND["LSTM"]().env_runners(num_env_runners=1),
}


@pytest.mark.parametrize(
    "config",
    [
        *(pytest.param(config, id=name) for name, config in SOUND.items()),
        *(slow(config, id=name) for name, config in REMOTE.items()),
    ],
)
def test_a_sound_setup_is_audited_and_raises_no_alarm(train, config):
    algorithm, results = train(config(), 3)
    result = check(algorithm)
    findings, num_of_rays = without_rays_own(result.findings)
    assert all(each.level == "note" for each in findings), result
    assert not AUDITED & {each.check for each in (*findings, *result.not_checked)}, result
    assert max(each["check"]["num_problems"] for each in results) == num_of_rays


FAULTS = {
    "policy_mismatch input": lambda: before_module(cartpole(), faults.TimesTen),
    "policy_mismatch noise": lambda: with_net(cartpole(), "dropout"),
    "policy_mismatch forward": lambda: with_net(cartpole(), "forward"),
    "policy_mismatch softmax": lambda: with_net(cartpole(), "softmax"),
    "policy_mismatch weights": lambda: with_net(cartpole(), "unsent"),
    "not_trained no_gradient": lambda: with_net(cartpole(), "detach"),
    "not_trained not_moved": lambda: cartpole().training(lr=0.0),
    "batch_mismatch rewards": lambda: with_rewards(lambda rewards: np.roll(rewards, 1)),
    "batch_mismatch endings": lambda: cartpole(PENDULUM, batch=440).callbacks(
        on_episode_end=faults.end_at_limit
    ),
    "mask_ignored ": lambda: before_module(cartpole(faults.Masked), FlattenObservations),
    "same_episodes training": lambda: cartpole(faults.OwnSeed, envs=4, batch=400),
    "setting_ignored clip_rewards": lambda: cartpole().environment(clip_rewards=True),
    "no_episode_ends ": lambda: cartpole(Endless, envs=1, batch=1100).training(
        gamma=1.0, minibatch_size=500
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_the_first_finding_within_two_iterations_and_is_logged_once(train, name, said):
    algorithm, results = train(FAULTS[name]())
    result = check(algorithm)
    problems, num_of_rays = without_rays_own(result.problems)
    assert [f"{each.check} {each.subject}" for each in problems] == [name], result
    assert results[-1]["check"]["num_problems"] == 1 + num_of_rays
    algorithm.train()
    assert len(said(problems[0].text[:40])) == 1


def test_the_input_that_differs_is_named_with_both_values(train):
    algorithm, _ = train(FAULTS["policy_mismatch input"](), 1)
    figures = found(algorithm, "policy_mismatch")[0].figures
    acted, learnt = figures["input_values"]
    assert (figures["input"], acted) == ("obs/0", pytest.approx(10 * learnt))


def test_layers_in_a_plain_list_are_named(train):
    algorithm, _ = train(with_net(cartpole(), "list"))
    assert found(algorithm, "not_trained")[0].figures["layers"] == ["middle"]


def test_rewards_that_the_user_scaled_are_only_a_note(train):
    algorithm, _ = train(with_rewards(lambda rewards: rewards / 10), 1)
    (finding,), _ = without_rays_own(found(algorithm, "batch_mismatch"))
    assert (finding.level, finding.figures["change"]) == ("note", "scaled")


def test_rllibs_own_wrong_targets_are_found_where_it_has_them(train):
    algorithm, _ = train(cartpole(PENDULUM).training(lambda_=0.5), 1)
    assert [each.subject for each in check(algorithm).problems] == ["targets"] * HAS_WRONG_TARGETS
    assert "batch_mismatch" not in reasons(algorithm)


def test_a_time_limit_is_found_from_training(build, tmp_path):
    config = cartpole(faults.Timed).evaluation(evaluation_interval=2, evaluation_duration=4)
    algorithm = build(watch(config, tmp_path))
    for _ in range(2):
        algorithm.train()
    (finding,) = found(algorithm, "time_limit_terminates")
    assert finding.figures == {"limit": 12, "num_at_limit": 20, "num_episodes": 20}


def test_an_entropy_bonus_that_outweighs_the_reward(train):
    config = cartpole(PENDULUM).training(entropy_coeff=5.0, lr=0.03, use_kl_loss=False)
    algorithm, results = train(config, 8)
    entropies = [each["learners"]["default_policy"]["entropy"] for each in results]
    (finding,) = found(algorithm, "entropy_grows")
    assert finding.figures["entropy_before"] == pytest.approx(entropies[0])
    assert finding.level == "problem"


def test_a_restore_says_what_it_lost(train, build, tmp_path):
    first, results = train(other(SACConfig, PENDULUM).training(alpha_lr=0.1), 3)
    first.save_to_path(tmp_path / "checkpoint")
    second = build(first.config.copy(copy_frozen=False))
    second.restore_from_path(tmp_path / "checkpoint")
    second.train()
    lost = {each.subject: each.figures for each in found(second, "restore_lost_state")}
    assert set(lost) == {"replay_buffer", "alpha/default_policy"}
    assert lost["replay_buffer"]["saved"] == first.local_replay_buffer.get_num_timesteps()
    alpha = results[-1]["learners"]["default_policy"]["alpha_value"]
    assert lost["alpha/default_policy"]["saved"] == pytest.approx(alpha, rel=0.6)


@pytest.mark.parametrize(
    ("kind", "options", "lost"),
    [
        slow(torch.optim.lr_scheduler.ExponentialLR, {"gamma": 0.9}, [], id="exponential"),
        pytest.param(torch.optim.lr_scheduler.StepLR, {"step_size": 3}, ["scheduler"], id="steps"),
    ],
)
def test_a_restore_loses_a_schedulers_count_and_a_connectors_attribute(
    train, build, tmp_path, kind, options, lost
):
    config = with_rewards(lambda rewards: rewards)
    config.experimental(_torch_lr_scheduler_classes=[functools.partial(kind, **options)])
    first, _ = train(config, 3)
    first.save_to_path(tmp_path / "checkpoint")
    second = build(first.config.copy(copy_frozen=False))
    second.restore_from_path(tmp_path / "checkpoint")
    second.train()
    subjects = [each.subject for each in found(second, "restore_lost_state")]
    assert subjects == [*lost, "attribute/ChangeRewards.total"]


@pytest.mark.parametrize("name", ["dropout", slow("SAC", id="SAC"), slow("LSTM", id="LSTM")])
def test_the_weights_are_those_of_a_run_without_the_audit(build, train, name):
    config = SOUND.get(name, FAULTS["policy_mismatch noise"])
    plain, faults.Net.num_calls = seeded(build(config())), 0
    for _ in range(3):
        plain.train()
    num_calls = faults.Net.num_calls
    audited, _ = train(config(), 3)
    assert faults.Net.num_calls == 2 * num_calls
    assert_same(audited.learner_group.get_weights(), plain.learner_group.get_weights())


class Unfathomable(faults.Net):
    def named_modules(self, *args, **kwargs):
        if not args and not kwargs:
            raise RuntimeError("no way in")
        return super().named_modules(*args, **kwargs)


@pytest.mark.expects_fault("no way in")
def test_a_fault_in_the_audit_costs_only_the_audit(train):
    spec = RLModuleSpec(Unfathomable, model_config={"fault": None, "fcnet_hiddens": [8]})
    algorithm, results = train(cartpole().rl_module(rl_module_spec=spec), 3)
    assert results[-1]["num_env_steps_sampled_lifetime"] == 360
    assert "not_trained" in reasons(algorithm)


@pytest.mark.slow
@needs_right_targets
def test_tune_stops_on_a_problem(ray_instance, tmp_path):
    config = watch(cartpole().environment(clip_rewards=tune.grid_search([None, True])))
    stop = {"training_iteration": 3, "check/num_problems": 1}
    run_config = tune.RunConfig(storage_path=str(tmp_path), stop=stop, verbose=0)
    grid = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    assert {e.config["clip_rewards"]: e.metrics["training_iteration"] for e in grid} == {
        None: 3,
        True: 1,
    }
