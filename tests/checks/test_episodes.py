"""The checks that read episodes, each on a fault and on the sound env that looks most like it."""

import math
import shlex

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeAwareObservation, TransformObservation, TransformReward

from rllib_tools import check
from rllib_tools.analysis.checks.evidence import sample
from rllib_tools.analysis.checks.evidence.gathering import evidence_under
from tests.checks.runs import (
    balance,
    cartpole,
    damp,
    evaluate,
    found,
    levels,
    pendulum,
    play,
    reasons,
    store,
)

ANY = spaces.Box(-np.inf, np.inf, (5,))
FILTER = {"_env_to_module_connector": "<function f>"}


def with_reading(read, space=ANY):
    return TransformObservation(cartpole(), lambda seen: np.append(seen, read(seen)), space)


class Changed(gym.Wrapper):
    """An env whose steps go through a function."""

    def __init__(self, env, change):
        super().__init__(env)
        self.change = change

    def step(self, action):
        return self.change(*self.env.step(action))


def done_at_limit(env):
    return Changed(env, lambda seen, pay, end, cut, info: (seen, pay, end or cut, False, info))


def test_sound_envs_have_no_finding(tmp_path):
    assert levels(evaluate(tmp_path / "a", cartpole())) == []
    assert levels(evaluate(tmp_path / "b", pendulum(), damp)) == []


def test_the_command_of_a_finding_shows_its_series(tmp_path, cli):
    evaluate(tmp_path / "my run", with_reading(lambda seen: 5e4 + seen[0]))
    (finding,) = found(tmp_path / "my run")
    assert (finding.check, finding.level) == ("observation_scale", "problem")
    assert finding.figures["root_mean_square"] == pytest.approx(5e4, rel=1e-4)
    shown = cli(*shlex.split(finding.command)[1:], "--json").data
    assert shown["episode_id"] == finding.evidence.episode_id
    assert shown["steps"][finding.evidence.series][0] == pytest.approx(5e4, rel=1e-4)


def test_a_large_observation_depends_on_the_connectors(tmp_path):
    evaluate(tmp_path, with_reading(lambda seen: 5e4 + seen[0]), **FILTER)
    assert "connectors are not known" in reasons(tmp_path)["observation_scale"]
    parts = tmp_path / "params/run-a_parts.txt"
    parts.write_text("connector MeanStdFilter\nconnector NumpyToTensor\n")
    assert (levels(tmp_path), "observation_scale" in reasons(tmp_path)) == ([], False)
    parts.write_text("connector FlattenObservations\n")
    assert levels(tmp_path) == [("observation_scale", "problem")]
    parts.write_text("connector Mine\n")
    assert "Mine may scale them" in reasons(tmp_path)["observation_scale"]


@pytest.mark.parametrize(("unit", "level"), [(1, None), (30, "note"), (3000, "problem")])
def test_a_dict_observation_outside_its_space(tmp_path, unit, level):
    space = spaces.Dict(state=spaces.Box(-9, 9, (4,)), angle=spaces.Box(-0.25, 0.25, (1,)))
    env = TransformObservation(cartpole(), lambda s: {"state": s, "angle": s[2:3] * unit}, space)
    evaluate(tmp_path, env, lambda seen: balance(seen["state"]))
    findings = [(each.level, each.evidence.series) for each in found(tmp_path, "outside_space")]
    assert findings == [(level, "obs/angle/0")] * bool(level)


def test_a_discrete_observation_that_is_one_too_high(tmp_path):
    env = TransformObservation(cartpole(), lambda seen: 1 + balance(seen), spaces.Discrete(2))
    (finding,) = found(evaluate(tmp_path, env, lambda seen: seen - 1), "outside_space")
    assert (finding.level, finding.figures) == ("problem", {"value": 2, "low": 0, "high": 1})


def test_a_dimension_that_never_changes(tmp_path):
    (finding,) = found(evaluate(tmp_path, with_reading(lambda seen: 0)))
    assert (finding.check, finding.figures["series"]) == ("constant_observation", ["obs/4"])


@pytest.mark.parametrize("is_blank", [False, True])
def test_an_image_is_judged_as_a_whole(tmp_path, is_blank):
    def draw(seen):
        image = np.zeros((16, 16, 3), np.float32)
        image[0, :4, 0] = seen * (not is_blank)
        return image

    env = TransformObservation(cartpole(), draw, spaces.Box(-9, 9, (16, 16, 3)))
    evaluate(tmp_path, env, lambda image: balance(image[0, :4, 0]))
    assert len(found(tmp_path, "constant_observation")) == is_blank


def test_the_sample_is_bounded(tmp_path, monkeypatch):
    for iteration in range(3):
        evaluate(tmp_path, cartpole(12), iteration=iteration, count=40)
    (evidence,) = evidence_under(tmp_path)
    assert len(evidence.sample) <= sample.MAX_EPISODES
    assert {each.entry.iteration for each in evidence.sample} == {0, 1, 2}
    monkeypatch.setattr(sample, "MAX_STORED_BYTES", 100)
    assert "too large" in reasons(tmp_path)["outside_space"]


def test_seeds_that_give_one_episode(tmp_path):
    store(tmp_path, [play(cartpole(), balance, 42) for _ in range(8)])
    assert levels(tmp_path) == [("same_episodes", "note")]


def test_one_start_in_a_slippery_env_is_not_one_episode(tmp_path):
    assert not found(evaluate(tmp_path, gym.make("FrozenLake-v1"), lambda _: 1), "same_episodes")


def test_a_time_limit_that_terminates(tmp_path):
    evaluate(tmp_path, done_at_limit(pendulum()), damp)
    assert levels(tmp_path) == [("time_limit_terminates", "note")]
    (finding,) = found(evaluate(tmp_path, done_at_limit(pendulum()), damp, iteration=10))
    assert finding.level == "problem"
    assert finding.figures == {"limit": 40, "num_at_limit": 16, "num_episodes": 16}


def test_a_fixed_horizon_that_the_agent_sees_may_terminate(tmp_path):
    env = done_at_limit(TimeAwareObservation(pendulum(), normalize_time=True))
    assert levels(evaluate(tmp_path, env, damp)) == []


def test_nan_in_an_observation_is_found_at_its_step(tmp_path):
    played = [play(cartpole(), balance, seed) for seed in range(8)]
    played[3]["observations"][7][1] = math.nan
    (finding,) = found(store(tmp_path, played))
    assert (finding.check, finding.evidence.series, finding.evidence.step) == (
        "not_finite",
        "obs/1",
        7,
    )


def test_an_infinite_reward_passes_through_the_other_checks(tmp_path, cli):
    evaluate(tmp_path, TransformReward(cartpole(), lambda _: -math.inf))
    findings = cli("check", tmp_path, "--json", status=1).data["findings"]
    assert [each["check"] for each in findings] == ["not_finite"]


@pytest.mark.parametrize(("weight", "expected"), [(1, []), (0.001, ["info/upright"])])
def test_a_term_that_is_nearly_all_of_the_reward(tmp_path, weight, expected):
    def pay(seen, reward, terminated, truncated, info):
        terms = {"upright": reward, "speed_cost": weight * abs(float(seen[2]))}
        return seen, terms["upright"] - terms["speed_cost"], terminated, truncated, terms

    findings = found(evaluate(tmp_path, Changed(pendulum(), pay), damp))
    assert [each.evidence.series for each in findings] == expected


@pytest.mark.parametrize(("gamma", "discounts"), [(0.99, []), (0.8, [0.8**39])])
def test_a_reward_that_comes_too_late(tmp_path, gamma, discounts):
    env = Changed(cartpole(), lambda seen, _, end, cut, info: (seen, 9 * cut - 0.1, end, cut, info))
    findings = found(evaluate(tmp_path, env, gamma=gamma))
    assert [each.figures["discount"] for each in findings] == discounts


def test_actions_at_a_bound(tmp_path):
    (finding,) = found(evaluate(tmp_path, pendulum(), lambda _: np.float32([2])))
    assert (finding.check, finding.figures) == ("actions_saturated", {"shares": {"action/0": 1}})


@pytest.mark.parametrize(("value", "count"), [(95, 0), (5000, 1)])
def test_values_beyond_what_the_rewards_add_up_to(tmp_path, value, count):
    policy = {"policy": {"value": np.full(40, value, np.float32)}}
    store(tmp_path, [play(cartpole(), balance, seed) | policy for seed in range(8)])
    bounds = [each.figures["bound"] for each in found(tmp_path, "value_diverged")]
    assert bounds == pytest.approx([100] * count)


@pytest.mark.parametrize("falls", [False, True])
def test_success_that_falls_as_the_return_rises(tmp_path, falls):
    for iteration, limit, succeeds in ((5, 15, True), (10, 40, not falls)):
        played = [play(cartpole(limit), balance, seed) for seed in range(10)]
        for steps in played:
            steps["infos"][-1] = {"is_success": succeeds}
        store(tmp_path, played, iteration)
    expected = {"return_before": 15, "return_after": 40, "success_before": 1, "success_after": 0}
    assert [each.figures for each in found(tmp_path, "success_fell")] == [expected] * falls


def test_crashes_are_grouped_by_their_place(tmp_path, cli):
    def crash(line):
        trace = f'  File "/a/b.py", line 1, in run\n  File "/a/env.py", line {line}, in step\n'
        error = {"type": "KeyError", "message": "\x1b[2J", "traceback": trace, "method": "step"}
        return play(cartpole(), balance, line) | {"incident": "exception", "error": error}

    store(tmp_path, [crash(7), crash(9), crash(9)])
    (tmp_path / "incidents").mkdir()
    (tmp_path / "episodes/iter_000005.jsonl").rename(
        tmp_path / "incidents/iter_000005_exception.jsonl"
    )
    first, second = check(tmp_path).findings
    assert first.figures == {"place": "KeyError in step, at env.py:9", "num_episodes": 2}
    assert second.figures["num_episodes"] == 1
    cli(*shlex.split(first.command)[1:])
    assert "\x1b" not in cli("check", tmp_path, status=1).out


def test_episodes_without_their_steps_are_not_passed_as_sound(tmp_path):
    store(tmp_path, [{"length": 9, "episode_return": float(each)} for each in range(8)])
    assert "Leave `fields` out" in reasons(tmp_path)["constant_observation"]
