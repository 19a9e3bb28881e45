"""No verdict comes from episodes that do not show what the weights do."""

from pathlib import Path

import numpy as np
import pytest
from ray.rllib.env.multi_agent_env import make_multi_agent
from scipy import stats

from rllib_tools import Episode, RecordIncidents, compare, evaluate_checkpoint, read_episodes
from rllib_tools.episodes.copies import repeats
from rllib_tools.episodes.episode import with_fields
from tests.evaluation.cliff import FATAL, SAFE, Cliff, by_hand, cliff, save_policy
from tests.evaluation.test_hard_starts import write
from tests.helpers import by_agent, evaluated, ppo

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


class Reseeding(Lottery):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=0)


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
    assert "--env-config" in cli("compare", "own", "--fail-if-worse", status=2).out.splitlines()[0]

    one = ["--env-config", '{"length": 2}']
    assert "not played on" not in cli("evaluate", "short", "long", "-n", 50, *one, "-o", "one").out
    assert "configs differ" not in cli("compare", "one", *GATE).out

    cli("evaluate", "long", "-n", 50, "--vary", "length=3,2", "-o", "varied")
    cli("compare", "varied", "--trial", "length=3", "--trial", "length=2", *GATE, status=1)


def test_sides_that_were_cut(policy, cli):
    policy("safe", cliff(length=8))
    for name, limit in (("four", 4), ("again", 4), ("six", 6), ("whole", 100)):
        cli("evaluate", "safe", "-n", 50, "--max-steps", limit, "-o", name)
    for other, longest in (("six", 6), ("whole", 8)):
        out = cli("compare", other, "four", "--fail-if-worse", status=2).out
        assert f"cannot tell. B was cut at step 4, and A played up to step {longest}." in out
    out = cli("compare", "four", "again", "--fail-if-worse").out
    assert "max_steps cut 50 episodes of A and 50 of B." in out


def test_an_env_that_ignores_its_seeds(policy, cli, said):
    policy("a", ppo(Lottery).environment(disable_env_checking=True))
    both = ["evaluate", "a", "a", "--label", "x", "--label", "y", "-n", 50]
    cli(*both, "--envs", 8, "-o", "seeded")
    cli(*both, "--fresh-envs", "-n", 10)
    cli("compare", "seeded", *GATE)
    assert not said("copies")

    own = ["--env-config", '{"own": true}']
    cli(*both, *own, "--envs", 8, "-o", "own")
    returns = {episode.episode_return for episode in read_episodes("own")}
    assert len(returns) == 7
    assert said("43 of 50 are copies")
    expected = stats.ttest_1samp(list(returns), 0).confidence_interval()
    for row in cli("ls", "own", "--json").data:
        assert (row["episodes"], row["num_copies"]) == (7, 43)
        assert row["return_interval_over_episodes"] == pytest.approx(list(expected), rel=1e-4)
    assert "and one has 7" in cli("compare", "own", *GATE, status=2).out
    result = evaluate_checkpoint("a", 50, env_config={"own": True}, num_envs=8)
    assert result.episode_return_mean == pytest.approx(np.mean(list(returns)))
    cli("evaluate", "a", *own, "--envs", 5, "--explore", "-n", 20)
    assert said("16 of 20 are copies")


def test_an_env_that_reseeds_itself_gives_one_episode(policy, cli):
    config = ppo(Reseeding).environment(disable_env_checking=True)
    policy("high", config, 1)
    policy("low", config, 0)
    out = cli("evaluate", "high", "low", "-o", "scores", "--require", "return > 0").out
    assert "All 2 episodes that were played meet" in out
    assert [row["episodes"] for row in cli("ls", "scores", "--json").data] == [1, 1]
    out = cli("compare", "scores", "--fail-if-worse", status=2).out
    assert "All seeds give one episode" in out
    assert "1 of 1 seeds got worse" in out


def test_the_result_of_an_evaluation_counts_copies_once(build):
    config = ppo(Lottery, own=True).environment(disable_env_checking=True)
    algorithm = build(evaluated(config, episodes=10, overrides={"num_envs_per_env_runner": 8}))
    mean = algorithm.evaluate()["env_runners"]["episode_return_mean"]
    returns = {episode.episode_return for episode in read_episodes(algorithm.logdir)}
    assert (len(returns), mean) == (2, pytest.approx(np.mean(list(returns))))


def in_turn(outcomes, num_envs):
    return [
        Episode(env_index=i % num_envs, start_digest=str(each), length=1, episode_return=each)
        for i, each in enumerate(outcomes)
    ]


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.8, 0.2], [0.5, 0.5], [0.2] * 5, [1.0]])
@pytest.mark.parametrize(("num_envs", "count"), [(2, 20), (4, 12), (5, 10), (8, 10), (16, 40)])
def test_few_outcomes_are_seldom_taken_for_copies(shares, num_envs, count):
    draws = np.random.default_rng(0).choice(len(shares), (500, count), p=shares)
    assert np.mean([bool(repeats(in_turn(draw, num_envs))) for draw in draws]) <= 0.01


@pytest.mark.parametrize("num_envs", range(2, 9))
def test_copies_show_among_ten_episodes(num_envs):
    outcomes = np.arange(10) // num_envs
    assert len(repeats(in_turn(outcomes, num_envs))) == 10 - len(set(outcomes))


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


def test_a_comparison_that_only_some_steps_meet_cannot_be_told(policy, cli):
    policy("reckless", cliff(length=8), FATAL)
    advice = "For every step, write `max(obs/1) < 0.9`. For some step, write `min(obs/1) < 0.9`."
    play = ["evaluate", "reckless", "--seeds", "0-9"]
    assert advice in cli(*play, "--require", "obs/1 < 0.9", "-o", "a", status=2).out
    cli(*play, "--require", "min(obs/1) < 0.9")
    cli(*play, "--require", "obs/1 < 9")
    num_above = sum(by_hand(s, 0, length=8).observations[1:, 1].max() >= 0.9 for s in range(10))
    out = cli(*play, "--require", "share(obs/1 < 0.9) == 1", "-o", "b", status=1).out
    assert f"{num_above} of 10 episodes do not meet" in out
    assert advice in cli("ls", "a", "--metric", "obs/1 < 0.9").out
    gate = ["compare", "a", "b", "--metric", "obs/1 < 0.9", "--fail-if-worse"]
    assert advice in cli(*gate, status=2).out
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
    assert "agent 1 never does" in cli(*play, "success >= 0", status=2).out
    assert "agent 1 never does" in cli(*play, "last(info/0/is_success) >= 0").out
