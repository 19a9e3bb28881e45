import copy
import functools
import json
import math
import operator
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module import RLModule

from rllib_tools import SaveBestCheckpoint, read_episodes
from rllib_tools.output.best import Best, BestFolder, Lineage
from rllib_tools.output.folder import Folder
from rllib_tools.support.log import WarnOnce
from tests.envs import Team
from tests.helpers import assert_same, by_agent, disk_full, evaluated, ppo, python, scripted
from tests.setups.algorithms import tiny

BY_SCORE = SaveBestCheckpoint.options(metric="score")


def best(folder):
    pointer = json.loads(Path(folder, "best/best.json").read_text())
    assert sorted(path.name for path in Path(folder, "best").iterdir()) == [
        "best.json",
        pointer["checkpoint"],
    ]
    return pointer


@pytest.mark.sample
def test_only_strictly_better_replaces_the_best_and_it_survives_a_restore(build, tmp_path):
    algorithm = build(scripted([None, math.nan, -5, -2, -3, -4, -2, -1], BY_SCORE))
    for _ in range(2):
        algorithm.train()
    assert not Path(algorithm.logdir, "best").exists()
    for _ in range(3):
        algorithm.train()
    algorithm.save_to_path(tmp_path)
    restored = Algorithm.from_checkpoint(str(tmp_path))
    found = []
    for _ in range(3):
        restored.train()
        pointer = best(restored.logdir)
        found.append((pointer["value"], pointer["iteration"]))
        assert Path(pointer["path"], "learner_group/state.pkl").exists()
    restored.stop()
    assert found == [(-2, 4), (-2, 4), (-1, 8)]
    assert best(algorithm.logdir)["value"] == -2


def test_a_best_that_is_newer_than_the_restored_checkpoint_stays(build, tmp_path):
    algorithm = build(scripted([1, 2, 9], BY_SCORE))
    algorithm.train()
    algorithm.save_to_path(tmp_path)
    algorithm.train()
    algorithm.train()
    algorithm.restore_from_path(str(tmp_path))
    algorithm.train()
    assert best(algorithm.logdir)["value"] == 9


@pytest.mark.parametrize("where", ["best", "beside another run's"])
def test_runs_restored_from_one_checkpoint_share_their_best(build, tmp_path, where):
    def run(score, checkpoint=None):
        algorithm = build(scripted([10, score], BY_SCORE.options(output_dir=tmp_path / "out")))
        if checkpoint:
            algorithm.restore_from_path(checkpoint)
        algorithm.train()
        return algorithm

    pattern = "best"
    if where != "best":
        run(None)
        pattern = "best_*"
    checkpoint = run(None).save_to_path(tmp_path / "checkpoint")
    found, weights = [], {}
    for score in (20, 1, 100):
        weights[score] = run(score, checkpoint).get_weights()
        (pointer,) = (tmp_path / "out").glob(f"{pattern}/best.json")
        found.append(json.loads(pointer.read_text())["value"])
    assert found == [20, 20, 100]
    assert len(list(tmp_path.glob("out/best*"))) == (1 if where == "best" else 2)
    (kept,) = pointer.parent.glob("iter_*")
    modules = RLModule.from_checkpoint(kept / "learner_group/learner/rl_module")
    assert_same(modules.get_state(), weights[100])


def test_of_two_restored_runs_that_save_at_once_the_better_stays(tmp_path):
    def offer(run_id, value, meanwhile=lambda: None):
        files = tmp_path / run_id
        files.mkdir()
        (files / "weights").write_text(str(value))
        new = Best("score", "max", value, value, None, run_id)
        return folders[run_id].offer(new, Folder.at(files), Lineage(["a", run_id], []), meanwhile)

    home = Folder.at(tmp_path / "best")
    folders = {run_id: BestFolder(home, operator.sub, WarnOnce()) for run_id in "abc"}
    offer("a", 10)
    time.sleep(0.05)  # a file's time is coarser than the clock
    assert offer("b", 20, meanwhile=lambda: offer("c", 100)) == 100
    assert Path(best(tmp_path)["path"], "weights").read_text() == "100"


HOLDS_A_FOLDER = """
import pathlib, sys
from rllib_tools.callbacks.save_best_checkpoint import ScratchFolder
folder = ScratchFolder()
pathlib.Path(folder.path).mkdir()
print(pathlib.Path(folder.path).parent, flush=True)
sys.stdin.read()
"""


def test_a_run_clears_the_temporary_folder_of_a_killed_one_and_no_other(
    build, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    start = functools.partial(
        subprocess.Popen,
        [sys.executable, "-c", HOLDS_A_FOLDER],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    old, recent = tmp_path / "rllib_tools_best_of_0_2", tmp_path / "rllib_tools_best_in_use_by_0_2"
    old.mkdir(), recent.mkdir()
    os.utime(old, (0, 0))
    with start() as killed, start() as alive:
        left, in_use = (Path(each.stdout.readline().strip()) for each in (killed, alive))
        killed.kill()
        killed.wait()
        assert left.exists()
        build(scripted([1], BY_SCORE)).train()
        assert set(tmp_path.glob("rllib_tools_best_*")) == {in_use, recent}


def test_a_best_that_met_a_full_disk_is_saved_when_there_is_room(build):
    algorithm = build(scripted([1, 2, 3, 9, 4, 5], BY_SCORE))
    for _ in range(3):
        algorithm.train()
    with disk_full(algorithm):
        assert algorithm.train()["rllib_tools"]["num_callback_write_errors"] == 1
        earned = copy.deepcopy(algorithm.get_weights())
        assert algorithm.train()["rllib_tools"]["num_callback_writes_pending"] == 1
    assert best(algorithm.logdir)["value"] == 3
    algorithm.train()
    pointer = best(algorithm.logdir)
    assert (pointer["value"], pointer["iteration"]) == (9, 4)
    restored = Algorithm.from_checkpoint(pointer["path"])
    assert restored.iteration == 4
    assert_same(restored.get_weights(), earned)
    restored.stop()


@pytest.mark.slow
def test_a_remote_learner_is_in_the_checkpoint(build):
    algorithm = build(scripted([1], BY_SCORE).learners(num_learners=1))
    algorithm.train()
    modules = RLModule.from_checkpoint(
        f"{best(algorithm.logdir)['path']}/learner_group/learner/rl_module"
    )
    assert_same(modules.get_state(), algorithm.get_weights())


def test_the_pointer_follows_a_folder_that_was_moved(tmp_path):
    def offer(run_folder, value):
        episodes = str(tmp_path / run_folder / "episodes/iter_000001.jsonl")
        folder = BestFolder(Folder.at(tmp_path / run_folder / "best"), operator.sub, WarnOnce())
        new = Best("score", "max", value, 1, episodes, "run-1")
        return folder.offer(
            new, Folder.at(tmp_path / "files"), Lineage(["run-1"], []), lambda: None
        )

    (tmp_path / "files").mkdir()
    (tmp_path / "files/weights").write_text("5")
    offer("before", 5)
    (tmp_path / "before").rename(tmp_path / "after")
    assert offer("after", 1) == 5
    pointer = best(tmp_path / "after")
    assert Path(pointer["path"], "weights").read_text() == "5"
    assert pointer["episodes"] == str(tmp_path / "after/episodes/iter_000001.jsonl")


@pytest.mark.parametrize("kills", [10, pytest.param(200, marks=pytest.mark.slow)])
def test_a_kill_leaves_a_whole_best_and_the_next_save_clears_up(tmp_path, kills):
    spare = python("-m", "tests.callbacks.killed_best", tmp_path, kills).stdout.split()
    assert len(spare) == kills
    assert max(map(int, spare)) > 0, "no kill came in the middle of a save"
    assert best(tmp_path)["value"] == 10**6


KILLED = """
import os, pathlib, signal, sys, tempfile, threading
from rllib_tools import SaveBestCheckpoint
from tests.helpers import scripted

def kill_in_the_second_save(folder):
    while not any(folder.glob("best/iter_000002/*")):
        pass
    os.kill(os.getpid(), signal.SIGKILL)

config = scripted([1, 2], SaveBestCheckpoint.options(metric="score", output_dir=sys.argv[1]))
algorithm = config.rl_module(model_config={"fcnet_hiddens": [1024, 1024]}).build_algo()
tempfile.tempdir = sys.argv[1]
algorithm.train()
threading.Thread(target=kill_in_the_second_save, args=[pathlib.Path(sys.argv[1])]).start()
algorithm.train()
"""


@pytest.mark.slow
@pytest.mark.usefixtures("ray_instance")
def test_a_run_that_is_killed_in_a_save_goes_on_from_its_best(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    address = {**os.environ, "RAY_ADDRESS": ray.get_runtime_context().gcs_address}
    assert python("-c", KILLED, tmp_path, check=False, env=address).returncode == -signal.SIGKILL
    assert len(list(tmp_path.glob("best/iter_*"))) == 2
    assert list(tmp_path.glob("rllib_tools_best_*/checkpoint/algorithm_state.pkl"))
    pointer = json.loads((tmp_path / "best/best.json").read_text())
    restored = Algorithm.from_checkpoint(pointer["path"])
    assert restored.iteration == pointer["iteration"] == 1
    restored.train()
    restored.stop()
    assert best(tmp_path)["value"] == 2
    assert not list(tmp_path.glob("rllib_tools_best_*"))


def test_another_runs_best_is_left_alone(build, tmp_path, said):
    for score in (1, 2):
        build(scripted([score], BY_SCORE.options(output_dir=tmp_path))).train()
    assert best(tmp_path)["value"] == 1
    (other,) = tmp_path.glob("best_run-*/best.json")
    assert json.loads(other.read_text())["value"] == 2
    assert said("another run's")


@pytest.mark.parametrize(
    "setup",
    [
        "plain",
        "multi-agent",
        *(pytest.param(s, marks=pytest.mark.slow) for s in ("parallel", "APPO")),
    ],
)
def test_the_checkpoint_holds_the_weights_that_earned_the_score(build, log, setup):
    config = (
        tiny("APPO", log)
        if setup == "APPO"
        else by_agent(ppo(Team))
        if setup == "multi-agent"
        else ppo()
    )
    if setup == "parallel":
        config.env_runners(env_to_module_connector=lambda env, spaces, device: MeanStdFilter())
    config.training(lr=0.01).callbacks(SaveBestCheckpoint)
    parallel = setup == "parallel"
    algorithm = build(
        evaluated(config, runners=int(parallel), evaluation_parallel_to_training=parallel)
    )
    scores, weights = [], []
    for _ in range(5):
        scores.append(algorithm.train()["evaluation"]["env_runners"]["episode_return_mean"])
        states = algorithm.eval_env_runner_group.foreach_env_runner(
            lambda runner: copy.deepcopy(runner.module.get_state()), local_env_runner=not parallel
        )
        weights.append(states[0])
    pointer = best(algorithm.logdir)
    assert (pointer["value"], pointer["iteration"]) == (max(scores), scores.index(max(scores)) + 1)
    assert {e.iteration for e in read_episodes(pointer["episodes"])} == {pointer["iteration"]}
    saved = RLModule.from_checkpoint(
        f"{pointer['path']}/learner_group/learner/rl_module"
    ).get_state()
    earned = weights[pointer["iteration"] - 1]
    for module, own in (earned if setup == "multi-agent" else {"default_policy": earned}).items():
        assert_same({name: saved[module][name] for name in own}, own)
    restored = Algorithm.from_checkpoint(pointer["path"])
    assert restored.iteration == pointer["iteration"]
    assert restored.evaluate()["env_runners"]["episode_return_mean"] == pointer["value"]
    restored.stop()


def test_set_ups_in_which_that_cannot_be_kept_are_refused(build, log):
    with pytest.raises(ValueError, match="Use an evaluation's"):
        SaveBestCheckpoint.options(metric="env_runners/episode_return_mean")
    with pytest.raises(ValueError, match="Set evaluation_interval"):
        build(tiny("APPO", log).env_runners(num_env_runners=0).callbacks(SaveBestCheckpoint))
