"""`rllib-tools handover` and `hand_over`."""

import math
import re
import shlex
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)
from ray.rllib.core.rl_module import RLModule

from rllib_tools import RecordIncidents, evaluate_checkpoint, hand_over, read_episodes
from rllib_tools.evaluation.checkpoints.handover.search import find_last_good_step
from tests.envs import Team, Turns
from tests.evaluation.cliff import FATAL, SAFE, Cliff, by_hand, cliff, save_policy
from tests.evaluation.policies import Sensor, stacking_frames
from tests.evaluation.test_checkpoints import ALONE
from tests.evaluation.test_differential import Case, configure
from tests.evaluation.test_hard_starts import write
from tests.helpers import assert_same, by_agent, curves, evaluated, ppo, python


def branches_in(folder):
    """The branches by their steps. The last is the episode itself."""
    return {e.branched_at: e for e in sorted(read_episodes(folder), key=lambda e: e.branched_at)}


class AddPrevious(SingleAgentObservationPreprocessor):
    """Adds the last two actions and rewards. RLlib's own connector takes no continuous actions."""

    def recompute_output_observation_space(self, *_):
        return gym.spaces.Box(-1000, 1000, (9,), np.float32)

    def preprocess(self, observation, episode):
        actions = episode.get_actions()[-2:] if len(episode) else []
        rewards = episode.get_rewards(slice(-2, None), fill=0.0)
        padded = np.concatenate([np.zeros(4), *actions])[-4:]
        return np.concatenate([observation, padded, rewards]).astype(np.float32)


def with_previous_actions(config):
    return config.env_runners(
        env_to_module_connector=lambda *_: AddPrevious(), episode_lookback_horizon=3
    )


SETUPS = {
    "filter": lambda: ppo(Sensor).env_runners(env_to_module_connector=lambda *_: MeanStdFilter()),
    "frames": lambda: stacking_frames(ppo()),
    "lstm": lambda: configure(Case("PPO", ("filter", "halve"), lstm=True)),
    "previous": lambda: with_previous_actions(ppo(Sensor).training(lr=0.1)),
    "agents": lambda: configure(Case("PPO", ("filter",), lstm=True, agents="abc")),
    "joining": lambda: by_agent(ppo(Team)),
    "turns": lambda: by_agent(ppo(Turns)),
    "gymnasium": lambda: ppo("CartPole-v1"),
}


@pytest.mark.parametrize("setup", SETUPS)
def test_handed_to_its_own_checkpoint_each_branch_is_the_episode_again(saved, setup):
    checkpoint = saved(SETUPS[setup]())
    path = evaluate_checkpoint(checkpoint, 1).path
    (episode,) = read_episodes(path)
    result = hand_over(path, to=checkpoint, output="branches")
    branches = branches_in("branches")
    assert len(branches) > min(episode.length, 20)
    for branch in branches.values():
        for field in ("observations", "actions", "rewards"):
            assert_same(getattr(branch, field), getattr(episode, field))
        assert branch.branched_from == episode.episode_id
    assert result.last_good_step is None
    assert "the outcome is the same from each" in str(result)


@pytest.mark.parametrize("setup", ["lstm", "previous", "agents"])
def test_step_0_equals_evaluate_and_later_steps_follow_the_record_first(saved, setup):
    older = saved(SETUPS[setup](), "older")
    saved.algorithm.train()
    newer = saved.algorithm.save_to_path(Path("newer").resolve())
    path = evaluate_checkpoint(newer, 1).path
    (episode,), (own,) = read_episodes(path), read_episodes(evaluate_checkpoint(older, 1).path)
    hand_over(path, to=older, output="branches")
    branches = branches_in("branches")
    assert_same(branches[0].actions, own.actions)
    assert_same(branches[3].actions[:3], episode.actions[:3])
    assert str(branches[3].actions[3]) != str(episode.actions[3])
    if setup == "previous":
        # At step 3 the module sees two of the record's actions and rewards too.
        module = RLModule.from_checkpoint(f"{older}/learner_group/learner/rl_module/default_policy")
        seen = np.concatenate(
            [episode.observations[3], *episode.actions[1:3] / 2, episode.rewards[1:3]]
        )
        given = {"obs": torch.tensor(seen, dtype=torch.float32)[None]}
        mean = module.forward_inference(given)["action_dist_inputs"][0, :2].numpy()
        np.testing.assert_allclose(branches[3].actions[3], np.clip(2 * mean, -2, 2), atol=1e-5)


@pytest.fixture
def old(build, cli):
    return lambda **env_config: save_policy(build(cliff(**env_config)), Path("old").resolve(), SAFE)


@pytest.mark.parametrize("fatal_step", [0, 23, 49])
def test_it_finds_the_point_of_no_return(old, cli, fatal_step):
    write("run", [by_hand(7, fatal_step)])
    result = hand_over("run", to=old(), output="branches")
    assert result.last_good_step == fatal_step
    assert len(result.branches) <= 40
    for branch in result.branches:
        assert branch.outcome == (branch.step <= fatal_step)


@pytest.mark.sample
def test_what_the_command_prints_and_writes(old, cli):
    write("run/episodes", [by_hand(7, 23), by_hand(8, None)])
    before = cli("ls", "run").out
    out = cli("handover", "run", "--worst", "--to", old(), "-o", "run/branches").out
    assert out.splitlines()[:4] == [
        "The episode failed. `old` succeeds from the same start.",
        "Taking over at step   0 ██████████▁▁▁▁▁▁▁▁▁▁▁ 50",
        "`old` still succeeds from step 23, and not from step 24 or any later one that was tried.",
        "At step 23 the episode took action 1. `old` would take 0.",
    ]
    assert cli("ls", "run").out == before
    assert {row["episodes"] for row in cli("ls", "run/branches", "--json").data} == {1}

    (command,) = re.findall(r"rllib-tools (trace .*)", out)
    cli(*shlex.split(command))
    traces = {path.parent.name: curves(path) for path in Path("run/branches").glob("traces/*/*/*")}
    totals = {name: trace["trace_reward/cumulative"][-1] for name, trace in traces.items()}
    assert totals == {"recorded": (50, 23), "step_23": (50, 50)}
    cli("show", "run/branches", "--trial", "step 23")
    cli("replay", "run/branches", "--trial", "step 23", "--trust")
    assert "not empty" in cli("handover", "run", "--to", "old", "-o", "run/branches", status=2).err

    data = cli("handover", "run", "--seed", 7, "--to", "old", "--json").data
    assert (data["last_good_step"], data["metric"]["name"]) == (23, "success")
    assert (24, 0) in [(each["step"], each["outcome"]) for each in data["branches"]]
    assert (
        cli("handover", "run", "--seed", 8, "--to", "old", "--json").data["last_good_step"] is None
    )


def test_a_cost_or_the_return_as_the_outcome(old):
    checkpoint = old(how="quiet")
    write("run", [by_hand(7, 11, how="quiet")])
    by_return = hand_over("run", to=checkpoint)
    assert by_return.last_good_step == 11
    assert "still gets 50 from step 11 and those before it, and 11 from step 12" in str(by_return)
    by_cost = hand_over("run", to=checkpoint, cost="max(info/collision)")
    assert (by_cost.last_good_step, by_cost.branches[0].outcome) == (11, 0)
    with pytest.raises(ValueError, match="Did you mean 'info/collision'"):
        hand_over("run", to=checkpoint, cost="max(info/colision)")


@pytest.mark.parametrize("how", ["raise", "nan", "exit"])
def test_until_when_the_policy_could_have_avoided_an_incident(build, cli, how):
    config = cliff(how=how, length=20).evaluation(evaluation_config={"env_config": {"offset": 9}})
    algorithm = build(RecordIncidents.attach(config))
    checkpoint = save_policy(algorithm, Path("old").resolve(), SAFE)
    with pytest.raises((RuntimeError, ValueError, SystemExit)):
        algorithm.train()
    incident = next(read_episodes(algorithm.logdir, incidents=True))
    fatal_step = incident.actions.tolist().index(FATAL)

    pick = ["--incidents", "--id", incident.episode_id]
    out = cli("handover", algorithm.logdir, *pick, "--to", checkpoint, "-o", "branches").out
    assert "`old` avoids that." in out
    assert f"`old` still avoids it from step {fatal_step}, and not from step" in out
    for step, branch in branches_in("branches").items():
        assert (branch.incident is None) == (step <= fatal_step)
        assert branch.length == (20 if step <= fatal_step else incident.length)
    cli("replay", "branches", "--trial", f"step {fatal_step + 1}", "--trust")


class Windy(Cliff):
    def look(self):
        return super().look() + np.float32(np.random.default_rng().random())


def test_an_env_that_does_not_replay_gets_the_diagnosis_and_no_answer(old, cli):
    write("run", [by_hand(7, 23)])
    windy = ["--env", f"{__name__}:Windy"]
    error = cli("handover", "run", "--to", old(), *windy, status=2).err
    assert "there is no answer" in error
    assert "draws randomness from outside its seed" in error
    assert not Path("handovers").exists()
    write("far", [by_hand(7, 23, offset=5)])
    assert "--env-config" in cli("handover", "far", "--to", "old", status=2).err
    cli("handover", "far", "--to", "old", "--env-config", '{"offset": 5}')


def test_the_episodes_own_condition_is_played(old, cli):
    checkpoint = old(offset=0)
    cli("evaluate", checkpoint, "-n", 1, "--vary", "offset=0,4", "-o", "scores")
    cli("handover", "scores", "--trial", "offset=4", "--to", checkpoint, "-o", "branches")
    assert all(branch.observations[0][0] >= 4 for branch in read_episodes("branches"))
    cli("replay", "branches", "--trial", "step 0 offset=4", "--trust")


def test_a_config_that_shows_only_after_the_recorded_steps_is_not_guessed(old, cli):
    """With another length, an episode that crashed early replays all the same."""
    checkpoint = old(length=8)
    given = ["--env-config", '{"length": 9, "how": "quiet"}']
    cli("evaluate", checkpoint, "-n", 1, "--max-steps", 3, *given, "-o", "scores")
    handover = ["handover", "scores", "--to", checkpoint]
    assert "Give the episode's with --env-config" in cli(*handover, status=2).err
    assert "is not the episode's" not in cli(*handover, *given).out
    assert "is not the episode's" in cli(*handover, "--env-config", "{}").out


def test_one_agents_outcome_among_several(saved, cli):
    older = saved(evaluated(by_agent(ppo(Turns).training(lr=0.3)), episodes=1), "older")
    saved.algorithm.train()
    run = saved.algorithm.logdir
    result = hand_over(run, to=older, iteration=2, agent="black", output="branches")
    written = branches_in("branches")
    for branch in result.branches:
        assert branch.outcome == sum(step.get("black", 0) for step in written[branch.step].rewards)
    assert "The other agents were played by `older` too" in str(result)
    assert "The outcome is that of agent black." in str(result)
    by_length = str(hand_over(run, to=older, agent="black", metric="length"))
    assert "Only `return` is that of agent black." in by_length
    assert "All agents were handed over" in cli("handover", run, "--to", older).out


@pytest.mark.slow
def test_it_needs_no_ray(old, tmp_path):
    write("run", [by_hand(7, 23)])
    done = python("-c", ALONE, "handover", "run", "--to", old(), cwd=tmp_path)
    assert "still succeeds from step 23" in done.stdout


def named_step(outcomes):
    """The step that is named if these are the outcomes from each step, and how many were played."""
    played = {len(outcomes) - 1: outcomes[-1]}

    def play(steps):
        played.update((step, outcomes[step]) for step in steps)
        return played

    drop = find_last_good_step(len(outcomes) - 1, play)
    return drop and drop.before, len(played) - 1


@pytest.mark.parametrize(
    "outcomes",
    [
        # One CartPole policy took over from another of like skill.
        [310, 358, 274, 308, 500, 500, 394, 500, 454, 375, 414, 500, 500, 339],
        [500, 500, 379, 489, 275, 297, 354, 500, 413, 461, 500, 380, 359, 274],
        list(range(500, 0, -1)),
        list(range(8, 0, -1)),
        [0] * 100 + [1] * 100,
        [1000.001] * 100 + [1000.0] * 100,
        [1] * 50 + [0] * 100 + [1] * 30 + [0] * 20,
        [-math.inf] * 30,
    ],
)
def test_no_story_is_invented(outcomes):
    assert named_step(outcomes)[0] is None


def test_a_planted_step_is_found_wherever_it_is_in_about_40_plays():
    noise = np.random.default_rng(0).normal(size=1001)
    for step in [*range(0, 1000, 37), 999]:
        outcomes = noise + 20 * (np.arange(1001) <= step)
        found, num_played = named_step(outcomes.tolist())
        assert found == step
        assert num_played <= 40
    assert named_step([5, 3, 4, -math.inf, -math.inf])[0] == 2
    assert named_step([1] * 10 + [0] + [1] * 12 + [0] * 15)[0] == 22
