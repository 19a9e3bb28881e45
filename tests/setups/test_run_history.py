"""Which evaluations belong to one run, and which of them a restore has left behind."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest
from ray import tune

from rllib_tools import LogResults, SaveBestCheckpoint, episodes_frame, read_episodes
from rllib_tools.episodes.episode import id_from
from rllib_tools.output.folder import Folder
from rllib_tools.runtime.run_id import trial_run_id
from tests.episodes.samples import evaluation
from tests.helpers import ROOT, evaluated, ppo, python


def ls(path, *more):
    return python("-m", "rllib_tools", "ls", path, *more).stdout


@pytest.mark.parametrize("callbacks", [[], [LogResults]])
def test_iterations_after_the_restored_checkpoint_are_abandoned(build, tmp_path, callbacks):
    algorithm = build(evaluated(ppo().callbacks(callbacks), episodes=1))
    for iteration in range(1, 7):
        algorithm.train()
        if iteration == 2:
            algorithm.save_to_path(tmp_path)
    algorithm.restore_from_path(str(tmp_path))
    algorithm.evaluate()  # a look at an old checkpoint abandons nothing
    assert episodes_frame(algorithm.logdir)["iteration"].tolist() == [1, 2, 3, 4, 5, 6]
    algorithm.train()
    assert episodes_frame(algorithm.logdir)["iteration"].tolist() == [1, 2, 3]
    assert episodes_frame(algorithm.logdir, iteration="last")["iteration"].tolist() == [3]
    assert len(episodes_frame(algorithm.logdir, iteration=5)) == 1
    rows = json.loads(ls(algorithm.logdir, "--json"))
    assert [row["iteration"] for row in rows if row["abandoned"]] == [4, 5, 6]
    assert ls(algorithm.logdir).count("(abandoned)") == 3
    assert len(list(read_episodes(algorithm.logdir))) == 8


def test_abandoned_iterations_that_are_never_evaluated_again(build, tmp_path):
    algorithm = build(evaluated(ppo(), episodes=1, evaluation_interval=None))
    algorithm.save_to_path(tmp_path)
    for _ in range(2):
        algorithm.train()
        algorithm.evaluate()
    algorithm.restore_from_path(str(tmp_path))
    for _ in range(3):
        algorithm.train()
    algorithm.evaluate()
    assert episodes_frame(algorithm.logdir)["iteration"].tolist() == [3]


def fit(folder, name, **run):
    config = evaluated(ppo().callbacks(SaveBestCheckpoint), episodes=1)
    return tune.Tuner(
        "PPO",
        param_space=config,
        tune_config=tune.TuneConfig(trial_dirname_creator=lambda trial: "seed_0"),
        run_config=tune.RunConfig(
            name=name, storage_path=str(folder), stop={"training_iteration": 1}, verbose=0, **run
        ),
    ).fit()


@pytest.mark.slow
@pytest.mark.usefixtures("ray_instance")
def test_trials_whose_folders_have_one_name_are_runs_of_their_own(tmp_path):
    for name in ("one", "other", "one"):
        assert fit(tmp_path, name).num_errors == 0
    assert len({row["trial"] for row in json.loads(ls(tmp_path, "--json"))}) == 3
    bests = [json.loads(path.read_text()) for path in tmp_path.glob("one/*/best*/best.json")]
    assert {best["run_id"] for best in bests} == {e.run_id for e in read_episodes(tmp_path / "one")}
    assert len(bests) == 2


def test_the_id_of_a_trial_with_a_folder_name_of_the_users(tmp_path):
    def run_id(experiment, launched, restored=False):
        trial = Folder.at(tmp_path / experiment / "seed_0")
        return trial_run_id(trial, "seed_0", launched, restored=restored, outputs=[trial])

    past, future = "2020-01-01_00-00-00", "2100-01-01_00-00-00"
    first = run_id("one", past)
    assert len({first, run_id("other", past), run_id("one", future), id_from("seed_0")}) == 4
    (tmp_path / "one").rename(tmp_path / "moved")
    assert run_id("moved", past, restored=True) == first

    for name in ("from scratch", "clock ahead", "rerun"):
        (tmp_path / name / "seed_0/episodes").mkdir(parents=True)
        (tmp_path / name / "seed_0/episodes/iter_000001.jsonl").touch()
    of_0_1 = "run-" + hashlib.sha256(b"seed_0").hexdigest()[:12]
    assert run_id("from scratch", past) == run_id("clock ahead", future, restored=True) == of_0_1
    assert run_id("rerun", future) != of_0_1


def test_trials_to_which_0_1_gave_one_id_are_both_listed(tmp_path):
    for name in ("one", "other"):
        (tmp_path / name / "seed_0/episodes").mkdir(parents=True)
        text = evaluation(trial="seed_0", run_id=id_from("seed_0"), evaluation_id=name)
        (tmp_path / name / "seed_0/episodes/iter_000001.jsonl").write_bytes(text)
    rows = json.loads(ls(tmp_path, "--json"))
    assert [row["trial"] for row in rows] == ["one/seed_0", "other/seed_0"]
    assert set(episodes_frame(tmp_path, trial="other/seed_0")["evaluation_id"]) == {"other"}


TRIAL = """
import pathlib, sys
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
import rllib_tools

def score(*, result, **kwargs):
    result["score"] = -result["training_iteration"]
    if result["training_iteration"] == 3 and not pathlib.Path(folder, "second").exists():
        raise RuntimeError("the node went down")

folder = sys.argv[1]
print("version", rllib_tools.__version__)
if rllib_tools.__version__ == "0.1.0":
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    config.training(train_batch_size_per_learner=128, num_epochs=1)
    config.callbacks(rllib_tools.SaveBestCheckpoint.options(metric="score"), on_train_result=score)
    config.evaluation(evaluation_interval=1, evaluation_duration=1,
                      custom_evaluation_function=rllib_tools.RecordEvaluation())
    names = tune.TuneConfig(trial_dirname_creator=(lambda _: "seed_0") if sys.argv[2] else None)
    run = tune.RunConfig(name="run", storage_path=sys.argv[1], stop={"training_iteration": 4},
                         checkpoint_config=tune.CheckpointConfig(checkpoint_frequency=1), verbose=0)
    tune.Tuner("PPO", param_space=config, tune_config=names, run_config=run).fit()
else:
    pathlib.Path(sys.argv[1], "second").touch()
    assert not tune.Tuner.restore(sys.argv[1] + "/run", "PPO", resume_errored=True).fit().errors
"""


@pytest.mark.slow
@pytest.mark.parametrize("own_name", ["", "yes"])
def test_a_trial_that_0_1_started_keeps_its_id_and_its_best(tmp_path, own_name):
    archive = subprocess.run(
        ["git", "archive", "0f3041f", "rllib_tools"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("this checkout has no history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "old")
    old = {**os.environ, "PYTHONPATH": str(tmp_path / "old")}
    assert "version 0.1.0" in python("-c", TRIAL, tmp_path, own_name, cwd=tmp_path, env=old).stdout
    (pointer,) = tmp_path.glob("run/*/best/best.json")
    before = json.loads(pointer.read_text())
    assert "version 0.1.0" not in python("-c", TRIAL, tmp_path, own_name, cwd=tmp_path).stdout
    episodes = list(read_episodes(tmp_path / "run"))
    assert [episode.iteration for episode in episodes] == [1, 2, 3, 3, 4]
    assert {episode.run_id for episode in episodes} == {before["run_id"]}
    assert list(tmp_path.glob("run/*/best*/best.json")) == [pointer]
    assert json.loads(pointer.read_text()) == before
    assert Path(before["path"], "algorithm_state.pkl").exists()
