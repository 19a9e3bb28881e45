import gzip
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyarrow
import pytest
import tree
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.utils.filter import RunningStat

from rllib_tools import RecordEvaluation, TraceEpisode, read_episodes
from rllib_tools.episodes.snapshot import Opaque
from tests.envs import Endless, Odd, Script, Spaces, Team, Walk
from tests.helpers import (
    assert_all_recorded,
    assert_replays,
    assert_same,
    by_agent,
    evaluated,
    ppo,
)


def recorded(algorithm, **filters):
    return list(read_episodes(algorithm.logdir, **filters))


def files(algorithm):
    return sorted(path.name for path in Path(algorithm.logdir, "episodes").iterdir())


def filtered(config):
    return config.env_runners(env_to_module_connector=lambda env, spaces, device: MeanStdFilter())


@pytest.mark.parametrize(("runners", "envs"), [(0, 1), (0, 8), (2, 2)])
def test_files_and_results_hold_exactly_what_the_env_played(build, log, runners, envs):
    algorithm = build(evaluated(ppo(log=log, envs=envs), runners=runners))
    for iteration in (1, 2, 3):
        result = algorithm.train()
        reported = result["evaluation"]["env_runners"]
        logged, episodes = log.take("eval"), recorded(algorithm, iteration=iteration)
        assert [(e.index, e.seed) for e in episodes] == [(i, 1_000_000 + i) for i in range(5)]
        assert_all_recorded(episodes, logged)
        returns, lengths = [e.total for e in logged], [e.length for e in logged]
        assert reported["episode_return_mean"] == pytest.approx(np.mean(returns), rel=1e-12)
        assert reported["episode_return_min"] == pytest.approx(min(returns), rel=1e-12)
        assert reported["episode_return_max"] == pytest.approx(max(returns), rel=1e-12)
        assert reported["episode_len_mean"] == np.mean(lengths)
        assert reported["num_episodes"] == 5
        assert reported["num_env_steps_sampled"] == sum(lengths)
        assert reported["num_agent_steps_sampled"] == {"default_agent": sum(lengths)}
        assert {e.runner for e in episodes} == ({1, 2} if runners else {0})
        assert {(e.num_played, e.num_written, e.num_missing, e.explore) for e in episodes} == {
            (5, 5, 0, False)
        }
        assert {e.env_steps_trained for e in episodes} == {result["num_env_steps_sampled_lifetime"]}


def test_the_same_episodes_on_any_number_of_envs(build):
    played = []
    for runners, envs in [(0, 1), (0, 8), (2, 3)]:
        config = ppo("CartPole-v1").evaluation(
            evaluation_interval=1,
            evaluation_duration=20,
            evaluation_num_env_runners=runners,
            evaluation_config={"explore": False, "num_envs_per_env_runner": envs},
            custom_evaluation_function=RecordEvaluation(),
        )
        algorithm = build(config)
        algorithm.train()
        played.append([(e.seed, e.actions, e.observations) for e in recorded(algorithm)])
    assert len(played[0]) == 20
    assert len({len(actions) for _, actions, _ in played[0]}) > 1
    assert_same(played[1], played[0])
    assert_same(played[2], played[0])


@pytest.mark.sample
def test_short_episodes_are_not_favoured(build):
    algorithm = build(evaluated(ppo(envs=8, lengths=[5, 100]), episodes=8))
    truth = []
    for seed in range(1_000_000, 1_000_008):
        env = Walk({"lengths": [5, 100]})
        env.reset(seed=seed)
        truth.append(env.limit)
    assert set(truth) == {5, 100}
    assert algorithm.evaluate()["env_runners"]["episode_len_mean"] == np.mean(truth)


@pytest.mark.parametrize("multi_agent", [False, True])
def test_result_keys_are_those_of_rllibs_loop(build, multi_agent):
    def keys(function):
        config = by_agent(ppo(Team, envs=2)) if multi_agent else ppo(envs=2)
        result = build(evaluated(config, function)).train()["evaluation"]
        return {path for path, _ in tree.flatten_with_path(result)}

    ours, theirs = keys(RecordEvaluation()), keys(None)
    # We may sample in several calls where RLlib makes one.
    assert ours - {("env_runners", "time_between_sampling")} == theirs


def test_only_evaluation_episodes_are_written(build):
    algorithm = build(evaluated(ppo().callbacks(TraceEpisode), evaluation_interval=2))
    for _ in range(4):
        algorithm.train()
    assert files(algorithm) == ["iter_000002.jsonl", "iter_000004.jsonl"]
    assert {info["mode"] for e in recorded(algorithm) for info in e.infos} == {"eval"}
    assert [e.iteration for e in recorded(algorithm)] == [2] * 5 + [4] * 5


def test_a_manual_evaluation_carries_the_iterations_so_far_and_a_repeat_is_kept(build):
    algorithm = build(evaluated(ppo(), episodes=2, evaluation_interval=2))
    algorithm.evaluate()
    algorithm.train()
    algorithm.evaluate()
    algorithm.evaluate()
    assert files(algorithm) == ["iter_000000.jsonl", "iter_000001.jsonl", "iter_000001_2.jsonl"]
    episodes = recorded(algorithm)
    assert [(e.iteration, e.index) for e in episodes] == [(0, 0), (0, 1), *[(1, 0), (1, 1)] * 2]
    assert len({e.evaluation_id for e in episodes}) == 3


class Counting(RLlibCallback):
    def on_episode_created(self, *, metrics_logger, **kwargs):
        metrics_logger.log_value("created", 1, reduce="sum")

    def on_episode_start(self, *, metrics_logger, **kwargs):
        metrics_logger.log_value("started", 1, reduce="sum")

    def on_episode_step(self, *, metrics_logger, **kwargs):
        metrics_logger.log_value("stepped", 1, reduce="sum")

    def on_episode_end(self, *, episode, metrics_logger, **kwargs):
        metrics_logger.log_value("own_mean", episode.get_return(), reduce="mean", window=100)


@pytest.mark.parametrize("multi_agent", [False, True])
def test_users_callbacks_see_each_real_step_and_no_idle_one(build, log, multi_agent):
    def function(*, metrics_logger, **kwargs):
        metrics_logger.log_value("stepped_too", 1, reduce="sum")

    config = ppo(Team if multi_agent else Walk, log, envs=4, lengths=[5, 40])
    config = by_agent(config) if multi_agent else config
    config.callbacks(Counting, on_episode_step=function)
    reported = build(evaluated(config, episodes=11)).evaluate()["env_runners"]
    logged = log.episodes("eval")
    assert reported["created"] == reported["started"] == len(logged) == 11
    assert reported["stepped"] == reported["stepped_too"] == sum(e.length for e in logged)
    assert reported["own_mean"] == pytest.approx(np.mean([e.total for e in logged]))


def test_pendulum_with_a_filter_replays_bit_for_bit(build):
    config = filtered(ppo("Pendulum-v1", envs=2, batch=200))
    config.evaluation(
        evaluation_interval=1, evaluation_duration=3, custom_evaluation_function=RecordEvaluation()
    )
    algorithm = build(config)
    algorithm.train()
    episodes = recorded(algorithm)
    assert [(e.length, e.ending, e.explore, e.env_id) for e in episodes] == [
        (200, "truncated", True, "Pendulum-v1")
    ] * 3
    for episode in episodes:
        assert_replays(episode, gym.make("Pendulum-v1"))


def test_actions_are_on_the_envs_scale(build, log):
    space = gym.spaces.Box(100, 200, (2,), np.float32)
    algorithm = build(evaluated(filtered(ppo(Spaces, log, action_space=space))))
    algorithm.train()
    assert_all_recorded(recorded(algorithm), log.episodes("eval"))
    assert all(e.actions.min() >= 100 for e in recorded(algorithm))


def filter_stats(runner):
    state = runner.get_state(components="env_to_module_connector")["env_to_module_connector"]
    (stats,) = state["MeanStdFilter"][None]["running_stats"]
    stats = RunningStat.from_state(stats)
    return stats.n, stats.mean


@pytest.mark.parametrize("runners", [0, 1])
def test_evaluation_normalises_as_training_does(build, runners):
    def note(*, episode, metrics_logger, **kwargs):
        metrics_logger.log_value("seen", episode.get_observations(-1)[0], reduce="max")

    config = filtered(ppo(Script, infos=[{}] * 6, observation=50)).callbacks(on_episode_step=note)
    algorithm = build(
        evaluated(config, runners=runners, overrides={"env_config": {"observation": 0}})
    )
    for _ in range(2):
        # 0 is far below a constant 50, so the filter clips it at -10.
        assert algorithm.train()["evaluation"]["env_runners"]["seen"] == -10
        after = algorithm.eval_env_runner_group.foreach_env_runner(
            filter_stats, local_env_runner=not runners
        )
        assert_same(after, [filter_stats(algorithm.env_runner)])
        assert after[0][1] == pytest.approx(50)


def test_evaluation_gets_this_iterations_statistics_of_remote_training_runners(build):
    algorithm = build(evaluated(filtered(ppo(runners=1))))
    for _ in range(2):
        algorithm.train()
        ours, merged = filter_stats(algorithm.eval_env_runner), filter_stats(algorithm.env_runner)
        assert 0 < ours[0] == merged[0]
        assert_same(ours, merged)


@pytest.mark.parametrize(
    ("flags", "ending"),
    [((True, False), "terminated"), ((False, True), "truncated"), ((True, True), "terminated")],
)
def test_the_last_step_and_its_flags(build, flags, ending):
    algorithm = build(
        evaluated(ppo(Script, infos=[{}, {}, {}, {"score": 7}], flags=flags), episodes=1)
    )
    algorithm.evaluate()
    (episode,) = recorded(algorithm)
    assert (len(episode.actions), len(episode.observations)) == (3, 4)
    assert episode.infos == [{}, {}, {}, {"score": 7}]
    assert (episode.terminated, episode.truncated, episode.ending) == (*flags, ending)


def test_an_endless_episode_is_cut_with_one_warning(build, said):
    algorithm = build(evaluated(ppo(Endless, envs=2), RecordEvaluation(max_steps=50), episodes=3))
    algorithm.evaluate()
    algorithm.evaluate()
    found = {(e.length, e.ending, e.terminated, e.truncated) for e in recorded(algorithm)}
    assert found == {(50, "cut", False, False)}
    assert len(said("max_steps=50")) == 1


@pytest.mark.parametrize("runners", [0, 1])
def test_odd_infos_fail_nothing_and_nothing_goes_without_a_word(build, said, runners):
    algorithm = build(evaluated(ppo(Odd), episodes=2, runners=runners))
    assert algorithm.evaluate()["env_runners"]["num_episodes"] == 2
    algorithm.evaluate()
    info = recorded(algorithm)[0].infos[-1]
    assert info["f32"] == float(np.float32(0.1))
    assert (info["flag"], info["none"], info["bytes"]) == (True, None, b"\xff\x00")
    assert (info[1], info["1"], info["a/b"], info["a"]) == (10, 11, 12, {"b": 13})
    assert_same([info["zero_d"], info["tensor"]], [np.array(2.5), np.array([1.5, 2.5], np.float32)])
    assert info["enum"] == Opaque("tests.envs.Colour", "<Colour.RED: 'red'>")
    assert info["lock"].type == "_thread.lock"
    assert len(said("info/lock")) == len(said("info/enum")) == 1


def test_values_that_are_not_finite(build):
    odd = [float("nan"), float("inf"), float("-inf"), None]
    infos = [{}, *({"v": [value]} for value in odd)]
    config = ppo(Script, infos=infos, rewards=[1.0, float("inf"), 2.0, 3.0])
    algorithm = build(evaluated(config, episodes=1))
    assert algorithm.evaluate()["env_runners"]["episode_return_mean"] == float("inf")
    text = Path(algorithm.logdir, "episodes", "iter_000000.jsonl").read_text()
    assert json.loads(text, parse_constant=pytest.fail)["episode_return"] is None
    (episode,) = recorded(algorithm)
    assert_same(episode.infos, infos)
    assert episode.rewards[1] == episode.episode_return == float("inf")


def test_storage_options(build, log, tmp_path):
    function = RecordEvaluation(
        fields=["rewards", "env_config"],
        write_every=2,
        write_episodes=2,
        compression="gzip",
        output_dir=tmp_path / "out",
    )
    algorithm = build(evaluated(ppo(log=log), function))
    for _ in range(5):
        reported = algorithm.train()["evaluation"]["env_runners"]
        assert reported["episode_return_mean"] == pytest.approx(
            np.mean([e.total for e in log.take("eval")])
        )
        assert reported["num_episodes"] == 5
    written = sorted((tmp_path / "out" / "episodes").iterdir())
    assert [path.name for path in written] == ["iter_000002.jsonl.gz", "iter_000004.jsonl.gz"]
    assert gzip.decompress(written[0].read_bytes()).count(b"\n") == 2
    episodes = list(read_episodes(tmp_path / "out"))
    assert [(e.index, e.num_played, e.num_written) for e in episodes] == [(0, 5, 2), (1, 5, 2)] * 2
    first = episodes[0]
    assert (first.observations, first.actions, first.infos) == (None, None, None)
    assert first.rewards.sum() == pytest.approx(first.episode_return)
    assert first.env_config["mode"] == "eval"
    assert not Path(algorithm.logdir, "episodes").exists()


def test_env_config_stays_out_of_the_file_unless_named(build):
    algorithm = build(evaluated(ppo(password="hunter2"), episodes=1))
    algorithm.evaluate()
    assert "hunter2" not in Path(algorithm.logdir, "episodes", "iter_000000.jsonl").read_text()


def test_fresh_seeds_differ_and_replay(build):
    algorithm = build(evaluated(ppo(envs=2), RecordEvaluation(seed="fresh", compression="zstd")))
    algorithm.evaluate()
    algorithm.evaluate()
    episodes = recorded(algorithm)
    assert len({episode.seed for episode in episodes}) == 10
    for episode in episodes:
        assert_replays(episode, Walk({"mode": "eval"}))


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_long_and_short_episodes_make_one_compressed_file(build, log, compression):
    config = ppo(log=log, envs=8, lengths=[3, 700])
    algorithm = build(evaluated(config, RecordEvaluation(compression=compression), episodes=8))
    algorithm.evaluate()
    assert_all_recorded(recorded(algorithm), log.episodes())
    (path,) = Path(algorithm.logdir, "episodes").iterdir()
    lines = pyarrow.input_stream(path, compression).read().splitlines()
    assert [json.loads(line)["index"] for line in lines] == list(range(8))
    # Runners compress the long ones, and the writer the rest.
    assert min(map(len, lines)) < 2**12 < 2**16 < max(map(len, lines))
    assert path.stat().st_size < sum(map(len, lines)) / 4


def test_without_a_seed_no_start_repeats(build):
    # RLlib reseeds the env with config.seed at every `sample(num_episodes=...)`.
    algorithm = build(evaluated(ppo(), RecordEvaluation(seed=None), episodes=10))
    algorithm.evaluate()
    algorithm.evaluate()
    episodes = recorded(algorithm)
    assert {episode.seed for episode in episodes} == {None}
    assert len({episode.observations[0].tobytes() for episode in episodes}) == 20


def test_observing_does_not_change_training(build):
    def weights(config, evaluate=False):
        algorithm = build(config)
        for _ in range(3):
            algorithm.train()
            if evaluate:
                algorithm.evaluate()
        return algorithm.learner_group.get_weights()

    plain = weights(ppo(envs=3))
    exploring = {"explore": True}
    traced = ppo(envs=3).callbacks(TraceEpisode.options(select="best", source="both"))
    assert_same(weights(evaluated(traced, overrides=exploring)), plain)
    no_group = evaluated(ppo(envs=3), overrides=exploring, evaluation_interval=None)
    assert_same(weights(no_group, evaluate=True), plain)


def test_exploring_evaluations_do_not_repeat_each_other(build):
    algorithm = build(evaluated(ppo(lengths=[40]), episodes=1, overrides={"explore": True}))
    algorithm.evaluate()
    algorithm.evaluate()
    first, second = recorded(algorithm)
    assert first.actions.tolist() != second.actions.tolist()


def test_the_class_works_in_place_of_an_instance(build):
    algorithm = build(evaluated(ppo().callbacks(TraceEpisode), RecordEvaluation))
    assert algorithm.train()["evaluation"]["env_runners"]["num_episodes"] == 5
    assert len(recorded(algorithm)) == 5


def test_it_pickles_and_prints_as_written():
    function = RecordEvaluation(seed=3, fields=["actions"], writer=open)
    assert pickle.loads(pickle.dumps(function)) == function
    assert repr(function) == "RecordEvaluation(seed=3, fields=['actions'], writer=open)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": "frsh"}, "Did you mean 'fresh'"),
        ({"seed": -1}, "seed must be 0 or more"),
        ({"seed": 1.5}, "seed must be a whole number"),
        ({"max_steps": 0}, "max_steps must be 1 or more"),
        ({"max_steps": 10**9}, "10,000,000 or less"),
        ({"fields": ["observation"]}, "Did you mean 'observations'"),
        ({"fields": 3}, "list of strings"),
        ({"write_every": True}, "write_every must be a whole number"),
        ({"write_episodes": -1}, "0 or more"),
        ({"compression": "zip"}, "Did you mean 'gzip'"),
        ({"writer": "json"}, "writer=lambda folder"),
        ({"writer": open, "compression": "gzip"}, "your own writer"),
        ({"output_dir": 3}, "output_dir must be a path"),
    ],
)
def test_a_wrong_option_fails_where_it_is_given(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        RecordEvaluation(**options)


def test_an_unwritable_folder_fails_as_early_as_can_be(build, tmp_path):
    (tmp_path / "file").touch()
    config = evaluated(ppo(), RecordEvaluation(output_dir=tmp_path / "file" / "below"))
    with pytest.raises(OSError, match=r"Cannot write to .*below.* output_dir"):
        build(config).train()
    with pytest.raises(OSError, match=r"Cannot write to .*below"):
        build(config.callbacks(TraceEpisode))


@pytest.mark.slow
def test_auto_duration_is_refused_with_the_fix(build):
    config = evaluated(ppo(), episodes="auto", runners=1, evaluation_parallel_to_training=True)
    with pytest.raises(ValueError, match="evaluation_duration=10"):
        build(config).train()
    with pytest.raises(ValueError, match="evaluation_duration=10"):
        build(config.callbacks(TraceEpisode))


def test_the_old_api_stack_is_refused_with_the_fix(build):
    config = evaluated(ppo()).api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )
    with pytest.raises(ValueError, match="enable_env_runner_and_connector_v2=True"):
        build(config).evaluate()
    with pytest.raises(ValueError, match="enable_env_runner_and_connector_v2=True"):
        build(config.callbacks(TraceEpisode))
