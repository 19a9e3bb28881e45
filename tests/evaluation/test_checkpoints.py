"""`evaluate_checkpoint` and `rllib-tools evaluate`."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
import tree
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback

from rllib_tools import (
    LogResults,
    RecordEvaluation,
    SaveBestCheckpoint,
    TraceEpisode,
    episodes_frame,
    evaluate_checkpoint,
    hand_over,
    read_episodes,
    watch,
)
from tests.envs import Walk
from tests.evaluation.policies import ByHand, stacking_frames
from tests.evaluation.test_differential import Case, come_to_rest, configure
from tests.helpers import assert_all_recorded, assert_same, evaluated, ppo, python
from tests.setups.algorithms import tiny
from tests.setups.test_algorithms import bc

slow = pytest.mark.slow


@pytest.mark.sample
@pytest.mark.parametrize(
    "case",
    [
        Case("PPO", ("filter", "halve"), lstm=True),
        Case("PPO", ("filter", "centre", "filter"), agents="ab"),
        Case("DQN", ("halve", "filter")),
        Case("SAC", ("filter",), agents="abc"),
        pytest.param(Case("PPO", ("flatten", "filter"), runners=1), marks=slow),
        pytest.param(Case("PPO", ("filter",), runners=2, local_runner=False), marks=slow),
    ],
    ids=str,
)
def test_it_plays_trainings_policy_and_gives_the_runs_returns(saved, case):
    checkpoint = saved(configure(case))
    recorded = list(read_episodes(saved.algorithm.logdir))
    result = evaluate_checkpoint(checkpoint, episodes=3)
    episodes = list(read_episodes(result.path))
    assert_same([e.actions for e in episodes], [e.actions for e in recorded])
    assert result.episode_return_mean == pytest.approx(
        np.mean([e.episode_return for e in recorded])
    )
    chosen = ByHand(saved.algorithm).actions(episodes[0], case.agents)
    np.testing.assert_allclose(
        tree.flatten(list(episodes[0].actions)), tree.flatten(chosen), atol=1e-4
    )
    for name in ("iteration", "env_steps_trained", "env_digest", "seed"):
        assert getattr(episodes[0], name) == getattr(recorded[0], name)
    assert (episodes[0].checkpoint, episodes[0].label) == (checkpoint, "checkpoint")
    assert episodes[0].policy


@pytest.mark.parametrize(
    "setup",
    ["filter", "frames", pytest.param("APPO", marks=slow), pytest.param("IMPALA", marks=slow)],
)
def test_a_checkpoint_that_was_trained_without_us(saved, log, tmp_path, setup):
    if setup == "frames":
        config = stacking_frames(ppo().training(lr=0.02))
    elif setup == "filter":
        config = configure(Case("PPO", ("filter",), evaluation="none"))
        config.evaluation(custom_evaluation_function=None)
    else:
        config = tiny(setup, log)
    checkpoint = saved(config)
    if setup in ("APPO", "IMPALA"):
        come_to_rest(saved.algorithm)
        saved.algorithm.save_to_path(checkpoint)
    assert not any(b"rllib_tools" in path.read_bytes() for path in Path(checkpoint).rglob("*.pkl"))
    by_hand = ByHand(saved.algorithm)
    for episode in read_episodes(evaluate_checkpoint(checkpoint, episodes=3).path):
        np.testing.assert_allclose(episode.actions, by_hand.actions(episode), atol=1e-4)
        assert len(episode.policy["value"]) == episode.length


@pytest.mark.parametrize(
    ("pieces", "runners", "cause"),
    [
        (("filter", "filter"), 0, "RLlib saves only the last"),
        (("flatten", "filter"), 1, "its MeanStdFilter lacks training's statistics"),
    ],
)
def test_a_filter_that_rllib_did_not_save_is_refused(saved, cli, pieces, runners, cause):
    config = configure(Case("PPO", pieces, runners=runners, evaluation="none"))
    checkpoint = saved(config.evaluation(custom_evaluation_function=None))
    assert cause in cli("evaluate", checkpoint, "-n", 1, status=2).err


@pytest.mark.parametrize("is_watched", [True, pytest.param(False, marks=slow)])
def test_dqn_has_the_return_of_training(saved, cli, is_watched, tmp_path):
    config = configure(Case("DQN", ("halve",), evaluation="none"))
    config.evaluation(custom_evaluation_function=None).env_runners(rollout_fragment_length=3)
    if is_watched:
        checkpoint, result = saved(watch(config.evaluation(evaluation_interval=0))), saved.result
    else:
        run_config = tune.RunConfig(storage_path=str(tmp_path), stop={"training_iteration": 1})
        (trial,) = tune.Tuner("DQN", param_space=config, run_config=run_config).fit()
        checkpoint, result = trial.checkpoint.path, trial.metrics
    expected = result["env_runners"]["episode_return_mean"]
    assert f"Training's return was {expected:.4g}" in cli("evaluate", checkpoint, "-n", 1).out


@slow
def test_bc(saved, log, tmp_path):
    checkpoint = saved(evaluated(bc(log, tmp_path)))
    recorded = list(read_episodes(saved.algorithm.logdir))
    episodes = list(read_episodes(evaluate_checkpoint(checkpoint, episodes=5).path))
    assert_same([e.actions for e in episodes], [e.actions for e in recorded])
    assert set(episodes[0].policy) == {"log_prob", "entropy", "probs", "return_to_go"}


ALONE = """
import sys, ray
from rllib_tools.cli.main import app
app(sys.argv[1:], standalone_mode=False)
assert not ray.is_initialized()
"""


@pytest.mark.slow
def test_one_from_gpus_and_64_runners_plays_with_no_ray_and_its_own_env(saved, tmp_path):
    tune.register_env("private", lambda config: Walk({"lengths": [4]}))
    checkpoint = saved(evaluated(ppo("private")))
    # What such a run would have stored: the weights are arrays, wherever they were trained.
    config = saved.algorithm.config
    vars(config).update(num_env_runners=64, num_gpus_per_env_runner=1, num_learners=8)
    vars(config).update(num_gpus_per_learner=1, evaluation_num_env_runners=8)
    saved.algorithm.save_to_path(checkpoint)
    done = python("-c", ALONE, "evaluate", checkpoint, "-n", 3, cwd=tmp_path)
    # On a slow machine, a count of those played follows.
    assert re.fullmatch(r"Playing checkpoint: 3 episodes\n(Playing.* of 3\n)*", done.stderr)
    assert episodes_frame(tmp_path / "evaluations")["length"].tolist() == [4] * 3


class Doubling(RLlibCallback):
    def on_environment_created(self, *, env, **kwargs):
        env.envs = [gym.wrappers.TransformReward(each, lambda r: 2 * r) for each in env.envs]


def test_callbacks_shape_the_env_and_the_old_run_is_left_alone(saved, log, tmp_path, cli):
    out = tmp_path / "old"
    ours = [kind.options(output_dir=out) for kind in (LogResults, SaveBestCheckpoint)]
    config = ppo(log=log).callbacks(
        [Doubling, TraceEpisode.options(source="both", output_dir=out), *ours]
    )
    saved(evaluated(config, RecordEvaluation(output_dir=out)))
    log.take()
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    state = torch.get_rng_state()
    result = evaluate_checkpoint(out / "best", episodes=5)
    assert torch.equal(torch.get_rng_state(), state)
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before
    assert result.episode_return_mean == pytest.approx(
        2 * np.mean([e.total for e in log.episodes()])
    )
    assert result.episode_return_mean == json.loads((out / "best/best.json").read_text())["value"]
    assert "5 of 5 episodes confirmed" in cli("replay", result.path, "--trust").out


def test_torch_is_not_left_in_its_deterministic_mode(saved, monkeypatch):
    checkpoint = saved(ppo())
    torch.use_deterministic_algorithms(False)  # training's own seed has set these
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    hand_over(evaluate_checkpoint(checkpoint, episodes=1).path, to=checkpoint)
    assert not torch.are_deterministic_algorithms_enabled()
    assert (torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark) == (False, True)
    assert "CUBLAS_WORKSPACE_CONFIG" not in os.environ


@pytest.mark.parametrize("runners", [0, pytest.param(2, marks=slow)])
def test_exploring_gives_the_same_episodes_each_time(saved, log, runners):
    checkpoint = saved(ppo(log=log, lengths=[20]))

    def actions(**options):
        log.take()
        path = evaluate_checkpoint(checkpoint, episodes=4, num_env_runners=runners, **options).path
        assert_all_recorded(list(read_episodes(path)), log.episodes())
        assert {e.runner for e in read_episodes(path)} == ({1, 2} if runners else {0})
        return [e.actions.tolist() for e in read_episodes(path)]

    assert actions(explore=True) == actions(explore=True) != actions()


def test_several_checkpoints_and_values_in_one_table(saved, cli, tmp_path):
    for name in ("a/trial/checkpoint_000002", "b/trial/checkpoint_000009"):
        saved(ppo("Pendulum-v1", batch=200), name)
    shutil.copytree("b/trial/checkpoint_000009", "b/trial/checkpoint_000010")
    shutil.copytree("b/trial/checkpoint_000009", "b/trial/checkpoint_000011")
    Path("b/trial/checkpoint_000011/algorithm_state.pkl").unlink()  # still being written
    out = cli("evaluate", "a/trial", "b/trial", "-n", 2, "--vary", "g=2,9.5", "--max-steps", 5).out
    (folder,) = Path("evaluations").iterdir()
    labels = ["a/trial g=2", "a/trial g=9.5", "b/trial g=2", "b/trial g=9.5"]
    assert [row["label"] for row in cli("ls", folder, "--json").data] == labels
    assert cli("ls", folder).out in out
    for episode in read_episodes(folder):
        env = gym.make("Pendulum-v1", g=float(episode.label.partition("=")[2]))
        env.reset(seed=episode.seed)
        assert_same(episode.observations[1], env.step(episode.actions[0])[0])
        assert episode.checkpoint.endswith("02" if episode.label[0] == "a" else "10")
    commands = re.findall("^  rllib-tools (.*)", out, re.MULTILINE)
    assert [command.split()[0] for command in commands] == ["compare", "show", "replay", "report"]
    for command in commands:
        cli(*shlex.split(command))

    for _ in range(2):
        cli("evaluate", "a/trial", "-n", 1, "-o", "same", "--label", "mine", "--max-steps", 2)
    assert len({row["trial"] for row in cli("ls", "same", "--json").data}) == 2
    assert not Path("same/envs").exists()


def test_a_plain_discrete_env_is_played_side_by_side_to_the_same_effect(saved):
    config = ppo("CartPole-v1").evaluation(
        evaluation_interval=1,
        evaluation_duration=20,
        evaluation_config={"explore": False},
        custom_evaluation_function=RecordEvaluation(),
    )
    episodes = list(read_episodes(evaluate_checkpoint(saved(config), episodes=20).path))
    assert len({episode.env_index for episode in episodes}) == 16
    assert_same(
        [e.actions for e in episodes], [e.actions for e in read_episodes(saved.algorithm.logdir)]
    )


def test_each_mistake_gets_one_line_with_the_fix(saved, cli, tmp_path):
    def error(*arguments):
        return cli("evaluate", *arguments, "-n", 1, status=2).err

    checkpoint = saved(ppo())
    assert "not a folder" in error("absent")
    assert "no checkpoint of an Algorithm" in error(".")
    assert "its observation space gives Box" in error(checkpoint, "--env", "CartPole-v1")
    assert "action space gives Box" in error(checkpoint, "--env", "MountainCarContinuous-v0")
    assert "Cannot build the env" in error(checkpoint, "--env", "os:getcwd")
    assert "wind=0,5,10" in error(checkpoint, "--vary", "wind")
    assert "once for each" in error(checkpoint, "--label", "a", "--label", "b")
    assert "its own --label" in error(checkpoint, checkpoint)

    newer = Path(shutil.copytree(checkpoint, "newer"))
    metadata = json.loads((newer / "rllib_checkpoint.json").read_text())
    (newer / "rllib_checkpoint.json").write_text(json.dumps({**metadata, "ray_version": "9.1.0"}))
    (newer / "class_and_ctor_args.pkl").write_bytes(b"cray.rllib.moved\nAlgorithm\n.")
    assert "pip install 'ray[rllib]==9.1.0'" in error(newer)
    (newer / "class_and_ctor_args.pkl").write_bytes(b"cmy_envs\nMaze\n.")
    assert "Install 'my_envs'" in error(newer)

    old = ppo().api_stack(
        enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
    )
    algorithm = old.build_algo()
    algorithm.save(str(tmp_path / "old"))
    algorithm.stop()
    assert "old API stack" in error("old")
    assert not Path("evaluations").exists()


@pytest.mark.slow
def test_a_registered_name_whose_creator_is_gone(saved, tmp_path):
    tune.register_env("gone", Walk)
    command = ["-m", "rllib_tools", "evaluate", saved(ppo("gone")), "-n", 1]
    done = python(*command, cwd=tmp_path, check=False)
    assert done.returncode == 2
    assert "--env module:factory" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    python(*command, "--env", "tests.envs:Walk", cwd=tmp_path)
