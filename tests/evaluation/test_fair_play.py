"""No verdict comes from episodes that do not show what the weights do."""

from pathlib import Path

import numpy as np
import pytest
from ray.rllib.env.multi_agent_env import make_multi_agent

from rllib_tools import Episode, RecordIncidents, compare, evaluate_checkpoint, read_episodes
from rllib_tools.episodes.copies import num_envs_alike
from rllib_tools.episodes.episode import with_fields
from tests.evaluation.cliff import FATAL, SAFE, Cliff, by_hand, cliff, save_policy
from tests.evaluation.test_hard_starts import write
from tests.helpers import by_agent, ppo

GATE = ["--fail-if-worse", "--strict", "--margin", 0.5]


class Lottery(Cliff):
    """Pays what it drew at the reset, from the seeded generator or from one of its own."""

    def __init__(self, config):
        super().__init__({"length": 2})
        self.own = np.random.default_rng(0) if config.get("own") else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.luck = (self.own or self.np_random).random()
        return self.look(), {}

    def look(self):
        return np.array([self.luck, 0], np.float32)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.luck + action, *rest


class Wearing(Cliff):
    """It is icy from its fourth episode on, which no observation shows."""

    resets = 0

    def reset(self, *, seed=None, options=None):
        self.resets += seed is not None and seed >= 100
        self.ice = self.resets > 3
        return super().reset(seed=seed)


@pytest.fixture
def policy(build, cli):
    return lambda name, config, action=SAFE: save_policy(
        build(config), Path(name).resolve(), action
    )


def test_checkpoints_of_two_configs(policy, cli):
    policy("short", cliff(length=2))
    policy("long", cliff(length=3))
    out = cli("evaluate", "short", "long", "-n", 50, "-o", "own").out
    assert "long and short were not played on one env: the configs differ in length." in out
    assert "configs differ" in cli("compare", "own", *GATE, status=2).out.splitlines()[0]
    verdict = cli("compare", "own", "--fail-if-worse").out.splitlines()[0]
    assert "may not be due to the weights" in verdict

    one = ["--env-config", '{"length": 2}']
    assert "not played on" not in cli("evaluate", "short", "long", "-n", 50, *one, "-o", "one").out
    assert "configs differ" not in cli("compare", "one", *GATE).out

    cli("evaluate", "long", "-n", 50, "--vary", "length=3,2", "-o", "varied")
    cli("compare", "varied", "--trial", "length=3", "--trial", "length=2", *GATE, status=1)


def test_sides_that_were_cut(policy, cli):
    policy("safe", cliff(length=8))
    for name, limit in (("four", 4), ("again", 4), ("six", 6), ("whole", 100)):
        cli("evaluate", "safe", "-n", 10, "--max-steps", limit, "-o", name)
    for other, longest in (("six", 6), ("whole", 8)):
        out = cli("compare", other, "four", "--fail-if-worse", status=2).out
        assert f"cannot tell. B was cut at step 4, and A played up to step {longest}." in out
    out = cli("compare", "four", "again", "--fail-if-worse").out
    assert "max_steps cut 10 episodes of A and 10 of B." in out


def test_an_env_that_ignores_its_seeds(policy, cli, said):
    policy("a", ppo(Lottery).environment(disable_env_checking=True))
    both = ["evaluate", "a", "a", "--label", "x", "--label", "y", "-n", 50]
    cli(*both, "--envs", 8, "-o", "seeded")
    cli(*both, "--fresh-envs", "-n", 10)
    cli("compare", "seeded", *GATE)
    assert not said("copies")

    own = ["--env-config", '{"own": true}']
    cli(*both, *own, "--envs", 8, "-o", "own")
    assert len({episode.episode_return for episode in read_episodes("own")}) == 7
    assert said("8 envs met the same episodes")
    assert "A holds copies" in cli("compare", "own", *GATE, status=2).out
    cli("evaluate", "a", *own, "--envs", 5, "--explore", "-n", 20)
    assert said("5 envs met the same episodes")
    cli("evaluate", "a", *own, "--fresh-envs", "-n", 10)
    assert said("All 10 episodes had the same start")


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.5, 0.5], [0.2] * 5])
@pytest.mark.parametrize(("num_envs", "count"), [(2, 20), (4, 12), (16, 40)])
def test_few_outcomes_are_not_taken_for_copies(shares, num_envs, count):
    episodes = [
        Episode(index=i, env_index=i % num_envs, length=1, rewards=[0]) for i in range(count)
    ]
    draws = np.random.default_rng(0).choice(len(shares), (500, count), p=shares)
    assert not any(num_envs_alike(episodes, lambda e, d=draw: d[e.index]) for draw in draws)


def test_starts_of_an_env_with_hidden_state_are_no_pass(policy, cli):
    policy("safe", ppo(Wearing, length=8).environment(disable_env_checking=True))
    cli("evaluate", "safe", "--seeds", "100-105", "-o", "all")
    cli("export", "all", "--where", "not success", "--to", "jsonl", "-o", "hard.jsonl")
    assert [episode.seed for episode in read_episodes("hard.jsonl")] == [103, 104, 105]
    out = cli("evaluate", "safe", "--starts", "hard.jsonl", "--require", "success", status=2).out
    assert "3 of 3 began as recorded, but the env then answered the same actions otherwise" in out


def test_what_makes_a_start_another_one_after_the_reset(policy):
    policy("safe", cliff(length=8))
    same, longer = by_hand(1, None, length=8), by_hand(1, None, length=9)
    broken = same.observations.copy()
    broken[3] = np.nan
    cases = [
        (0, same),
        (0, with_fields(same, rewards=same.rewards + 1e-9)),
        (0, with_fields(same, observations=broken)),
        (0, with_fields(longer, terminated=False, ending="cut")),
        (0, by_hand(1, 2, length=8)),
        (1, with_fields(same, rewards=same.rewards * 2)),
        (1, with_fields(same, success=0.0)),
        (1, longer),
    ]
    for number, (expected, record) in enumerate(cases):
        result = evaluate_checkpoint("safe", starts=write(f"case{number}", [record]))
        assert result.num_other_starts == expected, number


def test_a_comparison_that_one_step_meets_is_pointed_out(policy, cli):
    policy("reckless", cliff(length=8), FATAL)
    advice = "To ask it of every step, write `share(obs/1 < 0.9) == 1`."
    play = ["evaluate", "reckless", "--seeds", "0-9"]
    assert advice in cli(*play, "--require", "obs/1 < 0.9", "-o", "a").out
    num_above = sum(by_hand(s, 0, length=8).observations[1:, 1].max() >= 0.9 for s in range(10))
    out = cli(*play, "--require", "share(obs/1 < 0.9) == 1", "-o", "b", status=1).out
    assert f"{num_above} of 10 episodes do not meet" in out
    assert advice in cli("ls", "a", "--metric", "obs/1 < 0.9").out
    assert advice in cli("compare", "a", "b", "--metric", "obs/1 < 0.9", "--fail-if-worse").out
    for metric in ("info/collision > 0", "max(obs/1) < 0.9", "not obs/1 >= 0.9"):
        assert "every step" not in cli("ls", "a", "--metric", metric).out
    assert "every step" not in cli("ls", "a", "--cost", "obs/1 > 0.9").out


def test_starts_without_a_seed_are_paired_too(build, cli):
    config = ppo(Lottery).environment(disable_env_checking=True)
    algorithm = build(RecordIncidents.options(when="length > 0", limit=12).attach(config))
    algorithm.train()
    for name, action in (("high", 1), ("low", 0)):
        save_policy(algorithm, Path(name).resolve(), action)
    cli("evaluate", "high", "low", "--starts", algorithm.logdir, "-o", "scores")
    out = cli("compare", "scores", "--fail-if-worse", status=1).out
    assert "12 of 12 starts got worse" in out
    assert "differ in more than" not in out

    pairs = compare("scores").pairs
    luck = {episode.episode_id: episode.observations[0][0] for episode in read_episodes("scores")}
    assert sum(pair.seed is None for pair in pairs) == 11
    assert all(luck[pair.episode_id_a] == luck[pair.episode_id_b] for pair in pairs)


def test_the_incidents_of_a_class_that_a_function_made(saved, cli):
    config = by_agent(ppo(make_multi_agent("CartPole-v1"), num_agents=2, batch=120))
    checkpoint = saved(RecordIncidents.options(when="length > 0", limit=2).attach(config))
    out = cli("evaluate", checkpoint, "--starts", saved.algorithm.logdir, "--require", "length > 0")
    assert "another env" not in out.out


def test_success_that_leaves_out_an_agent_meets_no_requirement(saved, cli):
    def lane(config):
        return Cliff({"length": 2, "how": next(config["hows"])})

    class Race(make_multi_agent(lane)):
        def __init__(self, config):
            super().__init__({"num_agents": 2, "hows": iter(["fail", "quiet"])})

    checkpoint = saved(by_agent(ppo(Race)).environment(disable_env_checking=True))
    play = ["evaluate", checkpoint, "-n", 2, "--require"]
    assert "agent 1 does not in 2 of the episodes" in cli(*play, "success >= 0", status=2).out
    assert "agent 1 does not in 2 of the episodes" in cli(*play, "last(info/0/is_success) >= 0").out
