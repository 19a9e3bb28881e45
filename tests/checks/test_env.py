"""The experiments of `check --env`, on an env with one bug at a time."""

import json
import shlex

import gymnasium as gym
import pytest

from rllib_tools import check, read_episodes, watch
from tests.checks.shop import Line, Shop
from tests.envs import Team
from tests.helpers import needs_right_targets, ppo

SHOP = "tests.checks.shop:Shop"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def found(result):
    return [(each.check, each.subject, each.level) for each in result.findings]


def shop(bug, **options):
    # A busy machine must not cut an experiment short.
    return check(env=Shop, env_config={"bug": bug}, **{"seconds": 300} | options)


def test_a_sound_env_has_no_finding_and_its_scores_are_those_of_its_episodes(cli):
    shown = " ".join(cli("check", "--env", SHOP, "--seconds", 300).out.split())
    assert "Found no problems and no notes" in shown
    returns = [each.episode_return for each in read_episodes("evaluations", trial="random")]
    assert f"The random policy scores {sum(returns) / 16:.3g} " in shown
    assert (
        "48 of 48 episodes confirmed"
        in cli("replay", "evaluations", "--trial", "c*", "--trust").out
    )


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("bug", "first"),
    [
        ("leak", ("state_leaks", "steps", "problem")),
        ("shared", ("state_leaks", "beside", "problem")),
        ("noise", ("same_episodes", "ignored", "note")),
        ("no price", ("action_without_effect", "action/1", "problem")),
        ("late", ("observation_late", "", "problem")),
        ("quit", ("quitting_pays", "", "problem")),
        slow("clock", ("state_leaks", "unknown", "note")),
        slow("fixed seed", ("same_episodes", "constant", "problem")),
        slow("own seed", ("same_episodes", "own seed", "problem")),
        slow("surprise", ("observation_late", "obs/1", "note")),
    ],
)
def test_a_bug_is_named_with_episodes_that_show_it(cli, bug, first):
    result = shop(bug)
    assert found(result)[:1] == [first], result
    assert len(result.problems) == (first[2] == "problem"), result
    verb, *words = shlex.split(result.findings[0].command)[1:]
    cli("report" if verb == "view" else verb, *words)


@pytest.mark.parametrize(
    ("kind", "notes"),
    [
        ("far door", [("action_without_effect", "action/1")]),
        slow("late use", []),
        slow("inertia", [("observation_late", "")]),
        slow("slow leak", [("state_leaks", "worn")]),
    ],
)
def test_what_may_be_by_design_is_no_problem(kind, notes):
    result = check(env=Line, env_config={"kind": kind}, seconds=300)
    assert found(result) == [(*each, "note") for each in notes]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("shape", "At step 3: The observation must be numbers of the shape (1,), not (2,)"),
        slow("old", "At step 1: It must return (observation, reward, terminated, truncated, info)"),
        slow("rewards", "At step 1: The reward must be one number"),
    ],
)
def test_what_rllib_cannot_take_is_the_only_finding(kind, message):
    (finding,) = check(env=Line, env_config={"kind": kind}).findings
    assert finding.level == "problem"
    assert finding.measured.startswith(message)


@pytest.mark.slow
def test_a_constant_that_the_mask_forbids_gets_no_score():
    result = check(env=next(name for name in gym.registry if name.startswith("Taxi-")))
    assert "does not always allow" in str(result)
    assert {each.baseline for each in read_episodes("evaluations")} == {"random"}


def test_the_pair_of_a_leak_has_one_seed_and_the_same_actions():
    ids = shop("leak").problems[0].figures["episodes"]
    first, again = (next(e for e in read_episodes("evaluations") if e.episode_id == i) for i in ids)
    assert (first.seed, first.actions.tolist()) == (again.seed, again.actions.tolist())
    assert first.observations[0][0] == 0 != again.observations[0][0]


@pytest.mark.parametrize("bug", ["crash", slow("hang")])
def test_an_env_that_takes_its_process_down_leaves_the_other_results(bug):
    result = shop(bug)
    (problem,) = result.problems
    assert (problem.figures["seed"], problem.figures["step"]) == (1_000_003, 5)
    assert problem.figures["is_hang"] == (bug == "hang")
    (shown,) = (
        e for e in read_episodes("evaluations") if e.episode_id == problem.evidence.episode_id
    )
    assert (shown.seed, shown.length) == (1_000_003, 4)
    assert "state_leaks" not in [each.check for each in result.not_checked]


def test_an_env_that_allows_one_instance_is_told_so():
    result = shop("one instance")
    assert found(result) == [("state_leaks", "one instance", "note")]
    assert "The random policy scores" in str(result)


def test_it_says_what_it_had_no_time_for():
    result = shop(None, seconds=0.001)
    assert "There was no time to finish" in str(result)
    assert "action_without_effect" in [each.check for each in result.not_checked]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--env", "CartPol-v1"], "CartPole-v1"),
        (["--env", SHOP, "--env-config", json.dumps({"bgu": 1})], "bug"),
        ([], "--env"),
    ],
)
def test_a_mistake_names_the_fix(cli, arguments, message):
    assert message in cli("check", *arguments, status=2).err


class PaysTheDead(Team):
    def advance(self, actions):
        observations, rewards, *rest = super().advance(actions)
        return observations, {1: 1.0} | rewards, *rest


@pytest.mark.long
def test_an_agent_that_has_left_is_paid():
    (problem,) = check(env=PaysTheDead, seconds=5).problems
    assert (problem.check, problem.figures["agent"], problem.figures["step"]) == (
        "agents_contract",
        "1",
        3,
    )


@pytest.mark.slow
@pytest.mark.parametrize("env", ["pettingzoo.classic.tictactoe_v3:env", Team])
def test_sound_envs_of_several_agents(env):
    assert not check(env=env).problems


def test_a_config_gets_its_settings_and_its_env_checked():
    config = ppo(Shop, bug="no price").environment(clip_rewards=True)
    assert [each.check for each in check(config, seconds=300).problems] == [
        "setting_ignored",
        "action_without_effect",
    ]


class Stillness(gym.Wrapper):
    """Pays for an action of 1, which an untrained policy is far from."""

    def __init__(self, config):
        super().__init__(Shop(config))

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        return observation, float(action.sum()), *rest


@needs_right_targets
def test_a_policy_that_a_constant_beats_is_behind_its_baseline(build, tmp_path):
    algorithm = build(watch(ppo(Stillness).evaluation(evaluation_interval=1), tmp_path / "run"))
    algorithm.train()
    (problem,) = check(algorithm, play=True, seconds=300).problems
    assert (problem.check, problem.figures["baseline"]) == ("behind_baseline", "constant:1")
    assert problem.figures["of_baseline"] == 24
