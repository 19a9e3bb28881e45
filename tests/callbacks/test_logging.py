"""LogEpisodeStats, LogResults and LogPerEnv."""

import csv
import os
import threading
from pathlib import Path

import numpy as np
import pytest

from rllib_tools import LogEpisodeStats, LogPerEnv, LogResults, RecordEvaluation
from rllib_tools.callbacks import log_per_env
from rllib_tools.output.folder import Folder
from rllib_tools.output.journal import CsvJournal
from tests.envs import Odd, Script, Team, Walk
from tests.helpers import by_agent, curves, disk_full, evaluated, points, ppo


def rows(folder):
    with Path(folder, "episode_log.csv").open() as file:
        return list(csv.DictReader(file))


def expected_stats(series):
    return pytest.approx(
        {
            "last": np.mean([values[-1] for values in series]),
            "sum": np.mean([np.sum(values) for values in series]),
            "mean": np.mean([np.mean(values) for values in series]),
            "episode_min": np.mean([min(values) for values in series]),
            "episode_max": np.mean([max(values) for values in series]),
            "min": min(map(min, series)),
            "max": max(map(max, series)),
        }
    )


def assert_stats(stats, logged):
    assert set(stats["info"]) == {"x", "luck", "_debug", "cost", "score", "is_success"}
    for key, found in stats["info"].items():
        assert found == expected_stats(
            [[float(i[key]) for i in e.infos if key in i] for e in logged]
        )
    assert stats["truncated_rate"] == np.mean([e.truncated for e in logged])
    assert (
        stats["terminated_rate"] == stats["success_rate"] == np.mean([e.terminated for e in logged])
    )


@pytest.mark.parametrize(("runners", "function"), [(0, None), (2, RecordEvaluation())])
def test_statistics_are_exact_over_the_finished_episodes(build, log, runners, function):
    config = ppo(log=log, runners=runners, envs=3, batch=120).callbacks(LogEpisodeStats)
    algorithm = build(
        evaluated(config, function, evaluation_interval=2, overrides={"num_envs_per_env_runner": 1})
    )
    for iteration in (1, 2, 3):
        result, logged = algorithm.train(), log.take("train")
        assert_stats(result["env_runners"]["episode_stats"], logged)
        own = [
            r
            for r in rows(algorithm.logdir)
            if (r["iteration"], r["source"]) == (str(iteration), "train")
        ]
        found = sorted(
            (int(r["runner"]), int(r["length"]), float(r["return"]), r["ending"]) for r in own
        )
        assert found == sorted(
            (e.worker, e.length, e.total, "truncated" if e.truncated else "terminated")
            for e in logged
        )
        assert {r["env"] for r in own} == {"0", "1", "2"}
        if iteration == 2:
            assert_stats(result["evaluation"]["env_runners"]["episode_stats"], log.take("eval"))
    assert "episode_stats" not in result.get("evaluation", {}).get("env_runners", {})
    assert [r["iteration"] for r in rows(algorithm.logdir) if r["source"] == "evaluation"] == [
        "2"
    ] * 5


class SucceedsInPassing(Script):
    """In 3 of each 8 episodes, `is_success` is true in the middle only."""

    count = 0

    def begin(self):
        self.count += 1
        self.config["infos"] = [{"is_success": t == 2 and self.count % 8 < 3} for t in range(6)]
        return super().begin()


@pytest.mark.sample
def test_the_share_of_episodes_in_which_a_flag_was_ever_set(build):
    algorithm = build(ppo(SucceedsInPassing, batch=40).callbacks(LogEpisodeStats))
    stats = algorithm.train()["env_runners"]["episode_stats"]
    assert (stats["info"]["is_success"]["episode_max"], stats["success_rate"]) == (0.375, 0)


def test_a_quiet_iteration_invents_nothing_and_both_flags_count_as_terminated(build):
    infos = [{"x": t} for t in range(24)]
    algorithm = build(
        ppo(Script, batch=10, infos=infos, flags=(True, True)).callbacks(LogEpisodeStats)
    )
    found = [algorithm.train()["env_runners"].get("episode_stats") for _ in range(4)]
    x = {"last": 23, "sum": 276, "mean": 11.5, "min": 0, "max": 23}
    x |= {"episode_min": 0, "episode_max": 23}
    assert found == [
        None,
        None,
        {"terminated_rate": 1, "truncated_rate": 0, "info": {"x": x}},
        None,
    ]
    assert [row["length"] for row in rows(algorithm.logdir)] == ["23"]


def test_keys_reach_beyond_infos_and_a_name_may_be_a_statistics(build):
    infos = [{"a": 1}, {"a": {"last": 5}, "b": 0}]
    callback = LogEpisodeStats.options(keys=["info/a", "reward/step"])
    stats = build(ppo(Script, infos=infos).callbacks(callback)).train()["env_runners"][
        "episode_stats"
    ]
    assert (stats["info"]["a"]["last"], stats["info"]["a"]["last.series"]["last"]) == (1, 5)
    assert stats["reward"]["step"]["sum"] == 1
    assert set(stats["info"]) == {"a"}


def test_multi_agent_statistics_and_curves(build, log):
    algorithm = build(
        by_agent(ppo(Team, log, lengths=[5], batch=10)).callbacks([LogEpisodeStats, LogPerEnv])
    )
    stats = algorithm.train()["env_runners"]["episode_stats"]
    assert stats["info"]["1"]["cost"] == expected_stats([[10, 11, 12]])
    assert stats["info"]["__common__"]["wind"]["last"] == 5
    assert stats["truncated_rate"] == 1
    found = curves(Path(algorithm.logdir, "per_env/runner_0_env_0"))
    assert found["per_env/info/1/cost"] == [(2, 12), (7, 12)]
    assert found["per_env/return"] == [(5 * n, e.total) for n, e in enumerate(log.episodes(), 1)]


def test_odd_values_fail_nothing(build, said):
    algorithm = build(ppo(Odd, lock=False).callbacks([LogEpisodeStats, LogPerEnv, LogResults]))
    stats = algorithm.train()["env_runners"]["episode_stats"]["info"]
    (apart,) = (key for key in stats if key.startswith("a_b-"))
    assert (stats[apart]["max"], stats["a"]["b"]["max"]) == (12, 13)
    assert "env_runners/episode_stats/info/crème brûlée/last" in curves(
        Path(algorithm.logdir, "results")
    )
    assert not said("failed") + said("Cannot")
    assert len(said("info/frame")) == 1


def test_results_go_to_tensorboard_over_env_steps_without_the_repeated_evaluation(build):
    def own(*, result, **kwargs):
        result["mine"] = {"answer": np.float32(42)}

    config = ppo().callbacks([LogResults, LogEpisodeStats], on_train_result=own)
    algorithm = build(evaluated(config, evaluation_interval=2))
    results = [algorithm.train() for _ in range(5)]
    found = curves(Path(algorithm.logdir, "results"))

    def expected(path, iterations=range(1, 6)):
        values = [results[i - 1] for i in iterations]
        for key in path.split("/"):
            values = [value[key] for value in values]
        return [(60 * i, float(np.float32(v))) for i, v in zip(iterations, values, strict=True)]

    for path in (
        "learners/default_policy/total_loss",
        "env_runners/episode_return_mean",
        "env_runners/episode_stats/truncated_rate",
        "mine/answer",
    ):
        assert found[path] == expected(path)
    assert "evaluation" in results[2]
    path = "evaluation/env_runners/episode_return_mean"
    assert found[path] == expected(path, (2, 4))
    assert not [tag for tag in found if tag.startswith("config")]


@pytest.mark.slow
def test_each_sub_env_has_a_curve_of_its_own(build, log):
    callback = LogPerEnv.options(keys=["info/luck", "info/x"], every_steps=4)
    algorithm = build(evaluated(ppo(log=log, runners=2, envs=3, batch=180).callbacks(callback)))
    for _ in range(2):
        algorithm.train()
    runs = {path.name: curves(path) for path in Path(algorithm.logdir, "per_env").iterdir()}
    assert set(runs) == {f"runner_{r}_env_{e}" for r in (1, 2) for e in range(3)}
    logged, matched = log.episodes("train"), set()
    for name, found in runs.items():
        first = next(e for e in logged if e.infos[0]["luck"] == found["per_env/info/luck"][0][1])
        own = [e for e in logged if e.env == first.env]
        ends = np.cumsum([e.length for e in own]).tolist()
        assert name.startswith(f"runner_{first.worker}_")
        assert found["per_env/length"] == [
            (end, e.length) for end, e in zip(ends, own, strict=True)
        ]
        assert found["per_env/return"] == [
            (end, np.float32(e.total)) for end, e in zip(ends, own, strict=True)
        ]
        rewards = points([reward for e in own for reward in e.rewards], 1)[3::4]
        assert found["per_env_step/reward"][: len(rewards)] == rewards
        assert (
            found["per_env_step/info/x"][: len(rewards)]
            == points([i["x"] for e in own for i in e.infos[1:]], 1)[3::4]
        )
        assert "per_env/info/cost" not in found
        matched.add(first.env)
    assert len(matched) == 6


def test_open_files_and_threads_do_not_grow_and_left_out_envs_are_named(build, said):
    algorithm = build(
        ppo(envs=log_per_env.MAX_ENVS + 2, batch=660, lengths=[3]).callbacks(LogPerEnv)
    )
    before = len(os.listdir("/proc/self/fd")), threading.active_count()
    algorithm.train()
    assert len(os.listdir("/proc/self/fd")) < before[0] + 10
    assert threading.active_count() < before[1] + 10
    assert len(list(Path(algorithm.logdir, "per_env").iterdir())) == log_per_env.MAX_ENVS
    assert said("leaves out runner_0_env_64 and all after it")


def test_curves_go_on_after_a_restore(build, tmp_path):
    config = ppo(Walk, lengths=[10], batch=20).callbacks(LogPerEnv)
    algorithm = build(config)
    algorithm.train()
    algorithm.save_to_path(tmp_path)
    restored = build(config)
    restored.restore_from_path(str(tmp_path))
    restored.train()
    assert curves(Path(restored.logdir, "per_env/runner_0_env_0"))["per_env/length"] == [
        (30, 10),
        (40, 10),
    ]


def test_what_a_full_disk_held_up_is_written_later(build):
    config = ppo(envs=2, lengths=[10], batch=20).callbacks([LogEpisodeStats, LogResults, LogPerEnv])
    algorithm = build(config)
    algorithm.train()
    with disk_full(algorithm):
        assert algorithm.train()["rllib_tools"]["num_callback_write_errors"] == 5
    algorithm.train()
    assert [row["iteration"] for row in rows(algorithm.logdir)] == list("112233")
    assert len(curves(Path(algorithm.logdir, "results"))["training_iteration"]) == 3
    for run in Path(algorithm.logdir, "per_env").iterdir():
        assert curves(run)["per_env/length"] == [(10, 10), (20, 10), (30, 10)]


def test_a_restored_trial_goes_on_in_its_log_and_another_run_does_not(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n1,2\n3,")
    for shared, row in ((False, b"5,6\n"), (True, b"7,8\n")):
        journal = CsvJournal(Folder.at(tmp_path, shared=shared), "log", ("a", "b"))
        journal.waiting.append(row)
        journal.write_waiting()
    assert (tmp_path / "log.csv").read_text() == "a,b\n1,2\n5,6\n"
    assert (tmp_path / "log_2.csv").read_text() == "a,b\n7,8\n"


class Lucky(Script):
    """Succeeds in the episodes that `wins` numbers, and says nothing in the others."""

    count = 0

    def begin(self):
        self.count += 1
        return super().begin()

    def advance(self, action):
        won = {self.config["key"]: True} if self.count in self.config["wins"] else {}
        return *super().advance(action)[:4], won


@pytest.mark.parametrize("key", ["is_success", "success"])
def test_an_env_that_reports_only_its_successes(build, key):
    config = ppo(Lucky, batch=100, infos=[{}] * 2, key=key, wins=range(10, 33))
    algorithm = build(config.callbacks(LogEpisodeStats))
    rates = [algorithm.train()["env_runners"]["episode_stats"]["success_rate"] for _ in range(2)]
    assert rates == [0.23, 0]
