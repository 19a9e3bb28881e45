import csv
import dataclasses
import sys

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pyarrow.parquet
import pytest
from ray.rllib.algorithms.bc import BCConfig
from ray.rllib.utils.spaces.space_utils import unsquash_action

from rllib_tools import RecordEvaluation, read_episodes
from tests.envs import Spaces, Team
from tests.episodes.samples import sample
from tests.helpers import assert_same, by_agent, evaluated, ppo

WALK = ["--env", "tests.envs:Walk", "--env-config", '{"mode": "eval"}']


@pytest.fixture
def record(build):
    def play(config):
        algorithm = build(config)
        algorithm.evaluate()
        return algorithm.logdir

    return play


def test_a_registered_env_replays_with_its_recorded_config(cli, record):
    function = RecordEvaluation(
        fields=["observations", "actions", "rewards", "infos", "env_config"]
    )
    run = record(
        ppo("Pendulum-v1", g=3.0).evaluation(
            evaluation_duration=2, custom_evaluation_function=function
        )
    )
    assert "2 of 2 episodes confirmed" in cli("replay", run).out
    cli("replay", run, "--env-config", "{}")
    rows = cli("replay", run, "--env-config", '{"__replace__": true}', "--json", status=1).data
    assert [(row["difference"]["step"], row["difference"]["field"][:3]) for row in rows] == [
        (1, "obs")
    ] * 2


@pytest.mark.parametrize(
    ("field", "where"),
    [
        ("observations", "step 2, in obs/1"),
        ("rewards", "step 3, in reward"),
        ("infos", "step 2, in info/x"),
        ("terminated", "step 5, in terminated"),
    ],
)
def test_replay_names_the_first_step_and_field_that_differ(cli, record, save, field, where):
    episode = next(read_episodes(record(evaluated(ppo(lengths=[5]), episodes=1))))
    if field == "terminated":
        episode = dataclasses.replace(episode, terminated=not episode.terminated)
    elif field == "rewards":
        episode.rewards[2] += 1e-12
    else:
        getattr(episode, field)[2][1 if field == "observations" else "x"] += 1
    options = ["--env", "tests.envs:Walk", "--env-config", '{"mode": "eval", "lengths": [5]}']
    assert (
        f"differs at {where}:"
        in cli("replay", save(episode), *options, "--video", "v.gif", status=1).out
    )
    assert bool(list(save(episode).parent.glob("*.gif"))) == (field == "infos")
    cli("replay", save(episode), *options, "--skip-infos", status=int(field != "infos"))


@pytest.mark.parametrize(
    "fields",
    [
        {"env_id": "trap:Env-v0"},
        {"env_id": "trap:make"},
        {"env_id": "CartPole-v1", "env_config": {"env_id": "trap:Env-v0"}},
    ],
)
def test_a_record_makes_us_import_nothing(cli, save, tmp_path, monkeypatch, fields):
    (tmp_path / "trap.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert "--env" in cli("replay", save(sample(count=1, **fields)), status=2).err
    assert "trap" not in sys.modules


@pytest.mark.sample
@pytest.mark.parametrize("name", ["out.gif", "out.mp4"])
def test_a_video_shows_each_step(cli, record, name):
    run = record(evaluated(ppo()))
    assert "5 fit" in cli("replay", run, *WALK, "--video", name, status=2).err
    cli("replay", run, *WALK, "--seed", 1_000_001, "--video", name)
    length = list(read_episodes(run))[1].length
    brightness = [frame[8, 8, 0] for frame in imageio.mimread(name)]
    assert np.allclose(brightness, np.arange(length + 1) * 10, atol=3)


def test_parquet_keeps_absent_nan_and_text_apart(cli, save):
    infos = [{}, {"v": float("nan")}, {"v": "off"}, {"v": 2}]
    cli("export", save(sample(0, count=2), sample(1, count=2, infos=infos)), "--to", "parquet")
    table = pyarrow.parquet.read_table("steps.parquet").slice(4).to_pydict()
    assert_same(table["info/v"], [None, float("nan"), None, 2.0])
    assert table["info/v%(text)"] == [None, None, "off", None]
    assert (table["seed"], table["action/0"]) == ([101] * 4, [None, 0, 1, 0])


def test_csv_text_stays_text_in_a_spreadsheet(cli, save):
    infos = [{"t": text, "n": -1.5} for text in ("=1+1", "007", "1/2", 'é,"x"\ny')]
    path = save(sample(count=1, trial="@SUM(A1)", infos=infos))
    cli("export", path, "--to", "csv")
    with open("steps.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["info/t"] for row in rows] == ["'=1+1", "'007", "'1/2", 'é,"x"\ny']
    assert (rows[0]["trial"], rows[0]["info/n"]) == ("'@SUM(A1)", "-1.5")
    assert "never overwritten" in cli("export", path, "--to", "csv", "-o", path, status=2).err


def test_to_rllib(record):
    space = gym.spaces.Box(np.array([100, -1], np.float32), np.array([200, 3], np.float32))
    episode = next(read_episodes(record(evaluated(ppo(Spaces, action_space=space)))))
    converted = episode.to_rllib()
    assert (len(converted), converted.get_return(), converted.is_terminated) == (4, 4, True)
    assert_same(converted.get_observations(), list(episode.observations))
    assert_same(converted.get_actions(), list(episode.actions))
    scaled = episode.to_rllib(normalize_actions=True).get_actions()
    assert np.allclose(
        [unsquash_action(action, space) for action in scaled], episode.actions, atol=1e-4
    )


def test_a_dataset_of_lists_integer_actions_and_a_cut(cli, save):
    import pyarrow.parquet

    rows = [[t, t + 10, t + 100] for t in range(4)]
    box = {"type": "Box", "dtype": "int64", "shape": [1], "low": 5, "high": 9}
    steps = {"observations": rows, "actions": np.array([[5], [9], [7]]), "terminated": False}
    cli("export", save(sample(count=1, spaces={"action": box}, **steps)), "--to", "rllib")
    table = pyarrow.parquet.read_table("dataset/steps.parquet").to_pydict()
    assert np.array(table["obs"]).tolist() == rows[:-1]
    assert np.array(table["actions"]).tolist() == [[0], [4], [2]]
    assert table["truncateds"] == [False, False, True]


def test_a_dataset_is_of_one_agent(cli, record):
    run = record(evaluated(by_agent(ppo(Team))))
    assert "--agent with one of 0, 1, 2" in cli("export", run, "--to", "rllib", status=2).err
    assert "Wrote 10 rows" in cli("export", run, "--to", "rllib", "--agent", 1).out


@pytest.mark.slow
def test_bc_learns_actions_on_the_envs_scale(cli, save, build, tmp_path):
    box = {"type": "Box", "dtype": "float32", "shape": [1], "low": 100, "high": 200}
    observations = np.random.default_rng(0).uniform(-1, 1, (257, 2)).astype(np.float32)
    steps = {
        "observations": observations,
        "actions": np.full((256, 1), 175, np.float32),
        "rewards": [1.0] * 256,
    }
    cli(
        "export",
        save(sample(count=1, spaces={"action": box}, infos=None, **steps)),
        "--to",
        "rllib",
    )
    spaces = {
        "action_space": gym.spaces.Box(100, 200, (1,), np.float32),
        "observation_space": gym.spaces.Box(-1, 1, (2,), np.float32),
    }
    config = (
        BCConfig()
        .environment(Spaces, env_config=spaces)
        .offline_data(
            input_=[str(tmp_path / "dataset")],
            dataset_num_iters_per_learner=150,
            materialize_mapped_data=True,
            map_batches_kwargs={"concurrency": 1},
        )
        .training(lr=0.003, train_batch_size_per_learner=128)
        .rl_module(model_config={"fcnet_hiddens": [8]})
        .debugging(seed=0)
    )
    algorithm = build(evaluated(config))
    algorithm.train()
    assert np.mean([e.actions for e in read_episodes(algorithm.logdir)]) == pytest.approx(
        175, abs=5
    )
