"""Policies that are no checkpoint, held against plain loops and the envs' own logs."""

import shlex

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rllib_tools import (
    compare,
    evaluate_checkpoint,
    evaluate_policy,
    hand_over,
    read_episodes,
    replay,
)
from rllib_tools.support.policies import as_action
from tests.checks.runs import balance, play
from tests.envs import Team, Turns, Walk
from tests.helpers import assert_all_recorded, by_agent, ppo

HERE = "tests.evaluation.test_baselines"
SHORT = {"max_episode_steps": 60}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


class Alternating:
    def reset(self):
        self.count = 0

    def act(self, observation):
        self.count += 1
        return self.count % 2


def brittle(observation):
    return 0 if abs(observation[2]) < 0.1 else 1 / 0


def first_agent_pushes(observations):
    return {agent: int(agent in (0, "white")) for agent in observations}


def test_a_function_plays_what_a_plain_loop_does_and_the_result_prints_and_compares():
    result = evaluate_policy(balance, "CartPole-v1", 10, env_config=SHORT)
    for episode in read_episodes(result):
        expected = play(gym.make("CartPole-v1", **SHORT), balance, episode.seed)
        assert episode.actions.tolist() == expected["actions"]
        assert (episode.baseline, episode.checkpoint, episode.policy) == ("balance", None, None)
    assert (result.episode_return_mean, result.success_mean) == (60, None)
    assert "balance" in repr(result).splitlines()[1]
    chance = evaluate_policy("random", "CartPole-v1", 10, env_config=SHORT)
    low, high = chance.episode_return_interval
    assert low < chance.episode_return_mean < high
    verdict = compare(result, chance, fail_if_worse=True, margin=5).verdict
    assert verdict.outcome == "worse", verdict
    assert all(each.confirmed for each in replay(chance, trust=True).episodes)


def test_a_class_is_reset_for_each_episode_and_success_is_the_envs(log):
    result = evaluate_policy(Alternating, Walk, 8, env_config={"log": str(log.folder)})
    episodes = list(read_episodes(result))
    logged = [each for each in log.episodes() if each.seed]
    assert_all_recorded(episodes, logged)
    assert all(e.actions.tolist() == [1 - t % 2 for t in range(e.length)] for e in episodes)
    assert result.success_mean == np.mean([each.infos[-1]["is_success"] for each in logged])


def test_the_random_policy_keeps_to_a_mask_and_goes_by_the_episodes_seed():
    taxi = next(name for name in gym.registry if name.startswith("Taxi-"))
    every = list(read_episodes(evaluate_policy("random", taxi, 3, max_steps=40)))
    for episode in every:
        assert all(episode.infos[t]["action_mask"][a] for t, a in enumerate(episode.actions))
    (alone,) = read_episodes(evaluate_policy("random", taxi, seeds=[every[2].seed], max_steps=40))
    assert alone.actions.tolist() == every[2].actions.tolist() != every[1].actions.tolist()


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("constant:2", "gave 2 with seed 1000000, at step 1, which is not in the action space"),
        (f"{HERE}:brittle", "raised ZeroDivisionError('division by zero') with seed 1000000, at s"),
        ("constant:left", "as JSON"),
        ("heuristic", "module:name"),
    ],
)
def test_a_mistake_is_one_line(cli, policy, message):
    assert message in cli("evaluate", "--policy", policy, "--env", "CartPole-v1", status=2).err


def test_an_action_takes_the_types_of_its_space_and_is_never_rounded():
    box = spaces.Box(-1, 1, (2,), np.float32)
    assert as_action(box, 0.5).tolist() == [0.5, 0.5]
    assert as_action(spaces.Dict(a=box, b=spaces.Discrete(2)), {"a": [0, 1], "b": True})["b"] == 1
    for space, action in ((spaces.Discrete(3), 1.5), (box, [0, 2]), (box, [0, np.nan]), (box, [0])):
        with pytest.raises(ValueError):
            as_action(space, action)


@pytest.mark.parametrize("env", [Team, Turns])
def test_a_policy_plays_all_agents(env, log):
    result = evaluate_policy(first_agent_pushes, env, 3, env_config={"log": str(log.folder)})
    episodes = list(read_episodes(result))
    assert_all_recorded(episodes, [each for each in log.episodes() if each.seed])
    assert all(step == first_agent_pushes(step) for each in episodes for step in each.actions)


def test_baselines_play_beside_a_checkpoint_and_against_it(build, cli, tmp_path):
    build(by_agent(ppo(Turns))).save_to_path(tmp_path / "saved")
    policies = ["--policy", "constant:0", "--policy", "constant:1"]
    shown = cli("evaluate", "saved", *policies, "--module", "first", "-n", 4, "-o", "out").out
    labels = [line.strip().split("  ")[0] for line in shown.splitlines()[1:4]]
    assert labels == ["constant:0 as first", "constant:1 as first", "saved"]
    assert "rllib-tools report out --module first" in shown
    own = list(read_episodes("out", trial="saved"))
    for action in (0, 1):
        played = read_episodes("out", trial=labels[action])
        for episode, reference in zip(played, own, strict=True):
            assert episode.seed == reference.seed
            assert set(episode.agent("white").actions) == {action}
            # This env's observations do not depend on the actions.
            assert list(episode.agent("black").actions) == list(reference.agent("black").actions)

    side = evaluate_policy("constant:1", episodes=4, checkpoint="saved", agent="white")
    returns = [each.agents["white"]["return"] for each in read_episodes(side)]
    assert side.episode_return_mean == np.mean(returns)
    with pytest.raises(ValueError, match="white"):
        evaluate_policy("random", episodes=1, checkpoint="saved", agent="whit")
    assert "greedy" in repr(evaluate_checkpoint("saved", 2))


def test_vary_and_starts_work_on_a_baseline(cli):
    policy = ["--policy", "tests.checks.runs:balance", "--env", "CartPole-v1"]
    cli("evaluate", *policy, "-n", 2, "--vary", "max_episode_steps=7,9", "-o", "out")
    assert [each.length for each in read_episodes("out")] == [7, 7, 9, 9]
    again = ["--starts", "out", "--env-config", '{"max_episode_steps": 8}']
    cli("evaluate", *policy, *again, "--require", "length == 8")


def test_a_heuristic_takes_over_and_shows_where_the_episode_was_lost(cli):
    lost = evaluate_policy("constant:0", "CartPole-v1", 1, env_config=SHORT)
    (episode,) = read_episodes(lost)

    def lasts(step):
        actions = iter([0] * step)
        env = gym.make("CartPole-v1", **SHORT)
        return len(play(env, lambda seen: next(actions, balance(seen)), episode.seed)["actions"])

    result = hand_over(lost, to=balance, trust=True)
    assert [each.outcome for each in result.branches] == [lasts(e.step) for e in result.branches]
    assert result.last_good_step == max(t for t in range(episode.length) if lasts(t) > 30)
    shown = cli("handover", lost.path, "--to", "tests.checks.runs:balance", "--trust").out
    assert "`tests.checks.runs:balance` still gets" in shown


def test_the_suggested_commands_work_for_a_baseline(cli):
    shown = cli("evaluate", "--policy", "random", "--env", "tests.envs:Walk", "-n", 2, "-o", "out")
    commands = [shlex.split(e)[1:] for e in shown.out.splitlines() if e.startswith("  rllib-tools")]
    assert [each[0] for each in commands] == ["show", "replay", "report"]
    for each in commands:
        cli(*(each[:-2] if "--video" in each else each))
