import asyncio
import contextlib
import gc
import os
import subprocess
import sys
import time
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
import ray

from rllib_tools import JsonlWriter, LogPerEnv, RecordEvaluation, TraceEpisode, read_episodes
from rllib_tools.capture.tap import Tap
from rllib_tools.compat import private
from rllib_tools.episodes import recording
from rllib_tools.output import episode_files, write_queue
from rllib_tools.runtime.feature import Feature
from tests.envs import Endless, Faulty, Walk
from tests.episodes.samples import sample
from tests.helpers import (
    ROOT,
    assert_all_recorded,
    disk_full,
    evaluated,
    ppo,
    python,
    shown_in,
    traces,
)

SEEDS = list(range(1_000_000, 1_000_006))


def faulty(log, how, times, *, runners=0, **more):
    fault = {"env_config": {"bad_seed": SEEDS[3], "how": how, "times": times}}
    return evaluated(ppo(Faulty, log, envs=2), episodes=6, runners=runners, overrides=fault, **more)


@pytest.mark.parametrize(
    ("how", "runners", "restart_envs"),
    [
        ("raise", 0, False),
        ("raise", 0, True),
        ("raise", 1, False),
        pytest.param("die", 1, False, marks=pytest.mark.slow),
        pytest.param("hang", 1, False, marks=pytest.mark.slow),
        pytest.param("die", 2, False, marks=pytest.mark.slow),
        pytest.param("hang", 2, False, marks=pytest.mark.slow),
    ],
)
def test_missing_episodes_are_replayed_with_the_same_seeds(build, log, how, runners, restart_envs):
    config = faulty(log, how, 1, runners=runners, evaluation_sample_timeout_s=4)
    # On a busy machine, a runner may take long to start again.
    config.fault_tolerance(env_runner_health_probe_timeout_s=120)
    algorithm = build(config.fault_tolerance(restart_failed_sub_environments=restart_envs))
    healthy = build(evaluated(ppo(envs=2), episodes=6))
    for iteration in (1, 2):
        result = algorithm.train()["evaluation"]
        healthy.train()
        assert result["env_runners"]["num_episodes"] == 6
        assert "rllib_tools" not in result
        episodes = list(read_episodes(algorithm.logdir, iteration=iteration))
        assert [episode.seed for episode in episodes] == SEEDS
        # A restarted runner must play with the same weights.
        expected = read_episodes(healthy.logdir, iteration=iteration)
        assert [e.actions.tolist() for e in episodes] == [e.actions.tolist() for e in expected]
    assert Path(log.folder, "faults").read_text() == "xxx"


@pytest.mark.slow
def test_a_runner_that_restarted_unnoticed_gets_the_weights(build):
    algorithm = build(evaluated(ppo(lengths=[30]).training(lr=0.1), runners=1))
    algorithm.train()
    runner = private.remote_runner(algorithm.eval_env_runner_group, 1)
    before = ray.get(runner.apply.remote(lambda _: os.getpid()))

    def restart(**kwargs):
        ray.kill(runner, no_restart=False)
        for _ in range(300):
            with contextlib.suppress(ray.exceptions.RayError):
                if ray.get(runner.apply.remote(lambda _: os.getpid())) != before:
                    return
            time.sleep(0.1)
        pytest.fail("the runner did not restart")

    algorithm.callbacks[0].on_evaluate_start = restart
    algorithm.evaluate()
    played = [episode.actions.tolist() for episode in read_episodes(algorithm.logdir)]
    assert played[5:] == played[:5]


@pytest.mark.expects_fault("the simulator crashed")
def test_a_shortfall_is_reported(build, log, said):
    algorithm = build(faulty(log, "raise", 99))
    result = algorithm.train()["evaluation"]
    assert Path(log.folder, "faults").read_text() == "xxx"
    assert result["rllib_tools"]["num_episodes_missing"] == 1
    assert result["env_runners"]["num_episodes"] == 5
    episodes = list(read_episodes(algorithm.logdir))
    assert_all_recorded(episodes, log.episodes("eval"))
    assert {(e.num_played, e.num_missing) for e in episodes} == {(5, 1)}
    assert said("the simulator crashed")
    assert said("is short")


class Breakable(Walk):
    broken = False

    def advance(self, action):
        if self.broken and self.config.get("mode") == "eval":
            raise RuntimeError("no licence")
        return super().advance(action)


@pytest.mark.expects_fault("no licence")
def test_an_evaluation_without_episodes_never_shows_the_last_ones_numbers(build, monkeypatch):
    algorithm = build(evaluated(ppo(Breakable), episodes=2))
    assert algorithm.train()["evaluation"]["env_runners"]["episode_return_mean"] > 0
    monkeypatch.setattr(Breakable, "broken", True)
    result = algorithm.train()["evaluation"]
    assert np.isnan(
        [result["env_runners"][f"episode_{k}"] for k in ("return_mean", "len_max")]
    ).all()
    assert (
        result["env_runners"]["num_episodes"],
        result["rllib_tools"]["num_episodes_missing"],
    ) == (0, 2)
    monkeypatch.setattr(Breakable, "broken", False)
    assert algorithm.train()["evaluation"]["rllib_tools"]["num_episodes_missing"] == 0
    assert {episode.iteration for episode in read_episodes(algorithm.logdir)} == {1, 3}


class Crashing(Walk):
    steps = 0

    def advance(self, action):
        self.steps += 1
        if self.steps == 45:
            raise RuntimeError("the simulator crashed")
        return super().advance(action)


def test_capture_goes_on_after_a_sub_env_restarts_in_training(build, log):
    config = ppo(Crashing, log, envs=2, batch=40).fault_tolerance(
        restart_failed_sub_environments=True
    )
    algorithm = build(config.callbacks(TraceEpisode.options(select="longest", every=1)))
    algorithm.train()
    half_episode = weakref.ref(Tap.of(algorithm.env_runner).adapter.slots[0].recording)
    old_slots = Tap.of(algorithm.env_runner).adapter.slots
    for _ in range(4):
        algorithm.train()
    logged = log.episodes()
    shown = [shown_in(trace, logged) for trace in traces(algorithm.logdir).values()]
    assert len(shown) == 5
    assert shown[0].env != shown[-1].env
    gc.collect()
    assert half_episode() is None
    assert [slot.recording for slot in old_slots] == [None, None]


@pytest.mark.parametrize(("cap", "value"), [("MAX_STEPS", 300), ("MAX_BYTES", 50_000)])
def test_an_endless_training_episode_stops_growing(build, monkeypatch, said, cap, value):
    monkeypatch.setattr(recording, cap, value)
    algorithm = build(ppo(Endless, batch=200).callbacks(TraceEpisode))
    tracemalloc.start()
    held = []
    for _ in range(4):
        algorithm.train()
        ours = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.Filter(True, "*/episodes/snapshot.py")]
        )
        held.append(sum(trace.size for trace in ours.traces))
    tracemalloc.stop()
    assert held[-1] < held[0] / 5
    assert len(said("time limit")) == 1
    assert not traces(algorithm.logdir)


@pytest.mark.expects_fault("a bug")
def test_a_fault_in_taking_in_what_runners_send_does_not_end_training(build, said):
    class Buggy(Feature):
        def receive(self, source, contents):
            raise KeyError("a bug")

    class Broken(LogPerEnv):
        def _feature(self, run, channel):
            return Buggy()

    algorithm = build(ppo().callbacks([Broken, TraceEpisode]))
    for _ in range(2):
        algorithm.train()
    assert list(traces(algorithm.logdir)) == ["iter_000001", "iter_000002"]
    (warning,) = said("failed. The run goes on")
    assert "a bug" in warning


def test_a_full_disk_and_then_room_again(build):
    algorithm = build(evaluated(ppo().callbacks(TraceEpisode)))
    algorithm.train()
    with disk_full(algorithm):
        results = [algorithm.train() for _ in range(2)]
    faults = results[1]["evaluation"]["rllib_tools"]
    assert (faults["num_write_errors"], faults["num_evaluations_pending"]) == (2, 2)
    assert results[1]["rllib_tools"]["num_callback_write_errors"] == 2
    assert [e.iteration for e in read_episodes(algorithm.logdir, strict=True)] == [1] * 5
    assert list(traces(algorithm.logdir)) == ["iter_000001"]
    faults = algorithm.train()["evaluation"]["rllib_tools"]
    assert (faults["num_evaluations_pending"], faults["num_episodes_lost"]) == (0, 0)
    assert [e.iteration for e in read_episodes(algorithm.logdir, strict=True)][::5] == [1, 2, 3, 4]
    assert not list(Path(algorithm.logdir).rglob("*.partial"))
    assert list(traces(algorithm.logdir)) == ["iter_000001", "iter_000002", "iter_000004"]


def test_a_failed_write_is_counted_once_and_where_it_happened(build):
    config = ppo().callbacks(TraceEpisode.options(source="both"))
    algorithm = build(evaluated(config, evaluation_interval=2))
    with disk_full(algorithm):
        algorithm.train()
    result = algorithm.train()
    assert result["rllib_tools"] == {
        "num_callback_write_errors": 1,
        "num_callback_writes_pending": 0,
        "num_callback_writes_lost": 0,
    }
    assert "rllib_tools" not in result["evaluation"]


@pytest.mark.expects_fault("the evaluation of iteration 2")
@pytest.mark.parametrize("error", [ValueError, asyncio.CancelledError])
def test_a_writer_that_refuses_one_evaluation_loses_only_that(build, said, error):
    class Choosy(JsonlWriter):
        def write(self, episode):
            if episode.iteration == 2:
                raise error("not this one")
            super().write(episode)

    algorithm = build(evaluated(ppo(), RecordEvaluation(writer=Choosy)))
    faults = [algorithm.train()["evaluation"].get("rllib_tools") for _ in range(3)][-1]
    assert (faults["num_episodes_lost"], faults["num_evaluations_pending"]) == (5, 0)
    assert {episode.iteration for episode in read_episodes(algorithm.logdir)} == {1, 3}
    assert len(said("Lost the evaluation of iteration 2")) == 1


@pytest.mark.expects_fault("ConnectionResetError")
def test_an_upload_that_fails_at_its_close_is_sent_again_whole(build):
    uploads = []

    class Upload:
        def __init__(self, folder):
            self.batches = []

        def write(self, batch):
            self.batches.append(batch)

        def close(self):
            uploads.append(len(self.batches))
            if len(uploads) == 1:
                raise ConnectionResetError

    algorithm = build(evaluated(ppo(), RecordEvaluation(writer=Upload)))
    algorithm.evaluate()
    algorithm.stop()
    assert uploads == [5, 5]


UNSTOPPED = """
import sys
from rllib_tools import RecordEvaluation
from tests.helpers import disk_full, evaluated, ppo

algorithm = evaluated(ppo(), RecordEvaluation(output_dir=sys.argv[1])).build_algo()
algorithm.train()
with disk_full(algorithm):
    algorithm.train()
if sys.argv[2] == "gone":
    import shutil
    shutil.rmtree(sys.argv[1] + "/episodes")
    open(sys.argv[1] + "/episodes", "w").close()
"""


@pytest.mark.parametrize("disk", ["freed", pytest.param("gone", marks=pytest.mark.slow)])
@pytest.mark.slow
@pytest.mark.expects_fault("the evaluation of iteration 2")
def test_a_script_that_ends_without_stop(tmp_path, disk):
    done = python("-c", UNSTOPPED, tmp_path, disk)
    assert ("Lost the evaluation of iteration 2" in done.stderr) == (disk == "gone")
    if disk == "freed":
        assert [episode.iteration for episode in read_episodes(tmp_path)][::5] == [1, 2]


@pytest.mark.expects_fault("Cannot write the evaluation", "too much waits")
def test_what_waits_is_bounded_and_gets_a_last_try_at_the_end(build, tmp_path, monkeypatch, said):
    algorithm = build(evaluated(ppo(), RecordEvaluation(output_dir=tmp_path)))
    (tmp_path / "episodes").touch()
    monkeypatch.setattr(write_queue, "MAX_WAITING_BYTES", 15_000)
    for _ in range(4):
        faults = algorithm.train()["evaluation"]["rllib_tools"]
    assert faults["num_episodes_lost"] == 5 * len(said("too much waits")) > 0
    assert len(said("Cannot write the evaluation")) == 4
    (tmp_path / "episodes").unlink()
    algorithm.stop()
    iterations = [episode.iteration for episode in read_episodes(tmp_path)]
    assert (len(iterations), iterations[-1]) == (20 - faults["num_episodes_lost"], 4)


def test_a_large_evaluation_waits_on_disk(build, log, monkeypatch):
    monkeypatch.setattr(episode_files, "_SPILL_BYTES", 2000)
    algorithm = build(evaluated(ppo(log=log, envs=3), episodes=9))
    algorithm.evaluate()
    assert_all_recorded(list(read_episodes(algorithm.logdir)), log.episodes())


def test_the_writer_glues_nothing_to_a_torn_line(tmp_path):
    writer = JsonlWriter(tmp_path)
    with disk_full(), pytest.raises(OSError, match="too large"):
        writer.write(sample(0, count=1))
    writer.write(sample(1, count=1))
    assert [episode.index for episode in read_episodes(writer.path, strict=True)] == [1]


@pytest.mark.parametrize("kills", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_kill_9_while_writing(tmp_path, kills):
    command = [sys.executable, "-m", "tests.setups.killed_writer", str(tmp_path), str(kills)]
    finished = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout.split()
    episodes = list(read_episodes(tmp_path, strict=True))
    assert len(finished) >= kills
    assert set(map(int, finished)) <= {episode.iteration for episode in episodes}
    assert len(episodes) == 4 * len({episode.evaluation_id for episode in episodes})
    assert list(tmp_path.glob("*.partial")), "no kill came in the middle of a write"
