import importlib
import pkgutil
from pathlib import Path

import numpy as np
import pytest
from pettingzoo import ParallelEnv
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from rllib_tools import RecordEvaluation, TraceEpisode, episodes_frame, read_episodes, steps_frame
from rllib_tools.analysis.replay import playback
from tests.envs import Team, Turns, Walk
from tests.helpers import (
    assert_all_recorded,
    assert_replays,
    assert_same,
    by_agent,
    card,
    evaluated,
    points,
    ppo,
    traces,
)


def replay(episode, env):
    return playback.compare(playback.recorded_steps(episode), playback.play(episode, env)).first()


@pytest.mark.sample
@pytest.mark.parametrize(
    ("env", "runners"), [(Team, 0), (Turns, 0), pytest.param(Team, 1, marks=pytest.mark.slow)]
)
def test_records_replay_and_results_add_up(build, log, env, runners):
    algorithm = build(evaluated(by_agent(ppo(env, log, envs=3)), episodes=7, runners=runners))
    reported = algorithm.train()["evaluation"]["env_runners"]
    episodes, logged = list(read_episodes(algorithm.logdir)), log.episodes("eval")
    assert_all_recorded(episodes, logged)
    for episode in episodes:
        assert_replays(episode, env())
        assert replay(episode, env()) is None
        converted = episode.to_rllib()
        assert (len(converted), converted.is_done) == (episode.length, True)
        for agent, own in converted.agent_episodes.items():
            view = episode.agent(agent)
            assert own.module_id == episode.agents[agent]["module"]
            assert list(own.get_actions()) == list(view.actions)
    assert len(steps_frame(algorithm.logdir)) == sum(e.length + 1 for e in logged)
    assert episodes_frame(algorithm.logdir).filter(like="return/").sum(axis=1).tolist() == [
        e.episode_return for e in episodes
    ]
    assert reported["num_episodes"] == 7
    assert reported["num_env_steps_sampled"] == sum(e.length for e in logged)
    assert reported["episode_return_mean"] == pytest.approx(np.mean([e.total for e in logged]))
    first = 0 if env is Team else "white"
    own = np.mean([sum(step.get(first, 0) for step in e.rewards) for e in logged])
    assert reported["agent_episode_returns_mean"][str(first)] == pytest.approx(own)
    assert reported["module_episode_returns_mean"]["first"] == pytest.approx(own)
    assert sum(reported["num_module_steps_sampled"].values()) == sum(
        len(step) for e in logged for step in e.actions
    )


def test_agents_that_leave_early_and_join_late(build, log):
    algorithm = build(evaluated(by_agent(ppo(Team, log, lengths=[5])), episodes=1))
    algorithm.evaluate()
    (episode,), (logged,) = read_episodes(algorithm.logdir), log.episodes()
    found = {
        agent: (own["module"], own["length"], own["ending"])
        for agent, own in episode.agents.items()
    }
    assert found == {
        0: ("first", 5, "truncated"),
        1: ("rest", 2, "terminated"),
        2: ("rest", 2, "truncated"),
    }
    late = episode.agent(2)
    assert_same(late.observations, [logged.observations[t][2] for t in (3, 4, 5)])
    assert late.infos == [{"cost": 23}, {"cost": 24}, {"cost": 25}]
    assert late.rewards.tolist() == [logged.rewards[t][2] for t in (3, 4)]
    assert late.episode_return == late.rewards.sum()
    assert late.spaces["action"] == {"type": "Discrete", "n": 2, "start": 0}
    with pytest.raises(KeyError, match="There are 0, 1, 2"):
        episode.agent("2")


def test_traces_are_per_agent_on_the_env_step_axis(build, log):
    costs = TraceEpisode.options(keys=["info/cost", "info/wind"], name="costs")
    config = by_agent(ppo(Team, log, envs=2, batch=4, lengths=[6]))
    algorithm = build(config.callbacks([TraceEpisode, costs]))
    for _ in range(3):
        algorithm.train()
    (trace,), logged = traces(algorithm.logdir).values(), log.episodes()[0]
    assert trace["trace_info/0/cost"] == points(range(7))
    assert trace["trace_info/1/cost"] == points([10, 11, 12])
    assert trace["trace_info/2/cost"] == points([23, 24, 25, 26], 3)
    assert [tag for tag in trace if "wind" in tag] == ["trace_info/__common__/wind"]
    assert trace["trace_action/2/0"] == points([step[2] for step in logged.actions[3:]], 4)
    assert trace["trace_obs/1/0"] == points(step[1][0] for step in logged.observations[:3])
    assert trace["trace_reward/1/step"] == points([step[1] for step in logged.rewards[:2]], 1)
    assert trace["trace_reward/cumulative"][-1] == (6, logged.total)
    assert "Agent 1: rest, terminated" in card(Path(algorithm.logdir, "traces/train/iter_000003"))
    (picked,) = traces(algorithm.logdir, "costs/train").values()
    assert set(picked) == {tag for tag in trace if "info" in tag}


@pytest.mark.parametrize("env", [Team, Turns])
def test_an_endless_episode_is_cut(build, env):
    config = by_agent(ppo(env, envs=2, lengths=[1000]))
    algorithm = build(evaluated(config, RecordEvaluation(max_steps=9), episodes=3))
    assert algorithm.evaluate()["env_runners"]["num_episodes"] == 3
    for episode in read_episodes(algorithm.logdir):
        assert (episode.length, episode.ending, episode.truncated) == (9, "cut", False)
        assert_replays(episode, env({"lengths": [1000]}))


def rock_paper_scissors(config):
    from pettingzoo.classic.rps import rps

    if config["parallel"]:
        return ParallelPettingZooEnv(rps.parallel_env(max_cycles=4))
    return PettingZooEnv(rps.env(max_cycles=4))


@pytest.mark.parametrize("parallel", [False, True])
def test_pettingzoo(build, parallel):
    from ray.rllib.connectors.env_to_module import FlattenObservations

    tune.register_env("rps", rock_paper_scissors)
    config = by_agent(ppo("rps", envs=2, parallel=parallel)).callbacks(TraceEpisode)
    config.multi_agent(policies={"rest"})
    config.env_runners(
        env_to_module_connector=lambda env, spaces, device: FlattenObservations(multi_agent=True)
    )
    algorithm = build(evaluated(config, episodes=3, overrides={"explore": True}))
    algorithm.train()
    episodes = list(read_episodes(algorithm.logdir))
    assert [episode.length for episode in episodes] == [4 if parallel else 8] * 3
    for episode in episodes:
        assert_replays(episode, rock_paper_scissors({"parallel": parallel}))
    assert len(traces(algorithm.logdir)["iter_000001"]["trace_action/player_1/0"]) == 4


class Duel(ParallelEnv):
    """With an even seed, `a` terminates with 10 at the very step at which `b` is truncated."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return Walk.observation_space

    def action_space(self, agent):
        return Walk.action_space

    def reset(self, seed=None, options=None):
        self.agents, self.t, self.wins = ["a", "b"], 0, (seed or 0) % 2 == 0
        return self.look(), {}

    def step(self, actions):
        self.t += 1
        over = self.t == 3
        won = over and self.wins
        ends = {"a": won, "b": False}, {"a": over and not won, "b": over}
        return self.look(), {"a": 10.0 * won, "b": 0.0}, *ends, {}

    def look(self):
        return dict.fromkeys(self.agents, np.full(2, self.t, np.float32))


@pytest.mark.parametrize("envs", [1, 3])
def test_an_episode_ends_with_its_last_agent_when_nothing_sets_all(build, envs):
    tune.register_env("duel", lambda _: ParallelPettingZooEnv(Duel()))
    config = by_agent(ppo("duel", envs=envs)).multi_agent(policies={"rest"})
    algorithm = build(evaluated(config, episodes=4))
    reported = algorithm.evaluate()["env_runners"]
    assert (reported["num_episodes"], reported["episode_return_mean"]) == (4, 5)
    episodes = list(read_episodes(algorithm.logdir))
    assert [(e.length, e.ending) for e in episodes] == [(3, "terminated"), (3, "truncated")] * 2
    assert [own["ending"] for own in episodes[0].agents.values()] == ["terminated", "truncated"]
    for episode in episodes:
        assert replay(episode, ParallelPettingZooEnv(Duel())) is None
        assert episode.to_rllib().is_done


def pursuit():
    from pettingzoo import sisl

    name = next(m.name for m in pkgutil.iter_modules(sisl.__path__) if "pursuit_v" in m.name)
    module = importlib.import_module(f"pettingzoo.sisl.{name}")
    return module.env(max_cycles=10, x_size=6, y_size=6, n_pursuers=3, n_evaders=9, obs_range=3)


def test_in_a_turn_based_game_the_return_is_what_the_env_paid(build):
    from ray.rllib.connectors.env_to_module import FlattenObservations

    def note(*, episode, metrics_logger, **kwargs):
        metrics_logger.log_value("rllibs", episode.get_return(), reduce="item_series")

    tune.register_env("pursuit", lambda _: PettingZooEnv(pursuit()))
    config = by_agent(ppo("pursuit")).multi_agent(policies={"rest"}).callbacks(on_episode_end=note)
    config.env_runners(env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True))
    algorithm = build(evaluated(config, episodes=3))
    rllibs = algorithm.evaluate()["env_runners"]["rllibs"]
    for episode, theirs in zip(read_episodes(algorithm.logdir), rllibs, strict=True):
        env, paid, before_first_turn, acted = pursuit(), 0.0, 0.0, set()
        env.reset(seed=episode.seed)
        for actions in episode.actions:
            acted |= set(actions)
            env.step(*actions.values())
            paid += sum(env.rewards.values())
            before_first_turn += sum(r for agent, r in env.rewards.items() if agent not in acted)
        assert episode.episode_return == pytest.approx(paid)
        # RLlib leaves out what an agent is paid before its first turn.
        assert before_first_turn != 0
        assert theirs == pytest.approx(paid - before_first_turn)
