"""`replay --trust`, the diagnosis of a mismatch, and videos of other people's envs."""

import os
import random
import re
import shlex
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest
from ray import tune
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from rllib_tools import RecordEvaluation, read_episodes
from tests.envs import Spaces, Walk
from tests.evaluation.policies import Sensor
from tests.evaluation.test_starts import Levels, Worn
from tests.helpers import evaluated, ppo, python

slow = pytest.mark.slow


@pytest.fixture
def record(build):
    def play(config, episodes=3, **options):
        function = RecordEvaluation(**{"max_steps": 30, **options})
        config.evaluation(evaluation_duration=episodes, custom_evaluation_function=function)
        algorithm = build(config)
        algorithm.evaluate()
        return algorithm.logdir

    return play


def suggested(text):
    return shlex.split(re.search("rllib-tools (replay .* --trust)", text)[1])


@pytest.mark.sample
def test_a_registered_lambda_needs_trust_and_the_message_gives_the_command(cli, record):
    tune.register_env("mine", lambda config: Walk({**config, "lengths": [6]}))
    refusal = cli("replay", record(ppo("mine", mode="eval")), "--seed", 1_000_001, status=2).err
    assert "1 of 1 episodes confirmed" in cli(*suggested(refusal)).out


@pytest.mark.parametrize(
    ("env", "env_config"),
    [("Pendulum-v1", {"g": 3.0}), pytest.param("Hopper-v5", {"ctrl_cost_weight": 0.1}, marks=slow)],
)
def test_a_config_that_was_not_recorded(cli, record, env, env_config):
    if env == "Hopper-v5":
        pytest.importorskip("mujoco")
    out = cli("replay", record(ppo(env, **env_config)), status=1).out
    assert out.count("had another env_config") == 1
    assert "3 of 3 episodes confirmed" in cli(*suggested(out)).out


FROM_MAIN = """
import gymnasium
from rllib_tools import RecordEvaluation
from tests.helpers import ppo

class Mine(gymnasium.Wrapper):
    def __init__(self, config):
        super().__init__(gymnasium.make("Pendulum-v1", g=config["gravity"]))

gymnasium.register("Mine-v0", lambda **config: Mine(config))
for env in (Mine, "Mine-v0"):
    fields = ["observations", "actions", "env_config"]
    function = RecordEvaluation(output_dir="run", max_steps=9, fields=fields)
    ppo(env, gravity=2.0).evaluation(custom_evaluation_function=function).build_algo().evaluate()
"""


@slow
def test_an_env_from_main(cli, tmp_path):
    python("-c", FROM_MAIN, cwd=tmp_path)
    assert "20 of 20 episodes confirmed" in cli("replay", "run", "--trust").out


def test_each_level_of_a_curriculum_has_its_own_env(cli, build):
    algorithm = build(evaluated(ppo(Levels, level=1), episodes=2))
    algorithm.train()
    algorithm.eval_env_runner.config.env_config["level"] = 2
    algorithm.eval_env_runner.make_env()
    for _ in range(2):
        algorithm.train()
    digests = [episode.env_digest for episode in read_episodes(algorithm.logdir)][::2]
    assert digests[0] != digests[1] == digests[2]
    assert len(list(Path(algorithm.logdir, "envs").iterdir())) == 2
    assert "6 of 6 episodes confirmed" in cli("replay", algorithm.logdir, "--trust").out


def test_a_secret_stays_out_of_an_output_dir_and_no_pickle_loads_without_trust(
    cli, record, tmp_path
):
    record(ppo("Pendulum-v1", g=3.0), output_dir=tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"episodes", "params"}
    assert "The run kept no env" in cli("replay", "out", "--trust", status=1).out
    run = record(ppo("Pendulum-v1"))
    (kept,) = Path(run, "envs").iterdir()
    kept.write_bytes(b"cos\nmkdir\n(Vloaded\ntR.")
    cli("replay", run)
    assert not Path("loaded").exists()
    cli("replay", run, "--trust", status=2)
    assert Path("loaded").exists()


def test_an_env_that_cannot_be_pickled_costs_one_warning(build, said):
    algorithm = build(evaluated(ppo()))
    algorithm.eval_env_runner.config.env_config["stream"] = (each for each in ())
    algorithm.eval_env_runner.make_env()
    for _ in range(2):
        assert algorithm.evaluate()["env_runners"]["num_episodes"] == 5
    assert len(said("not kept for `replay --trust`")) == 1


class Careless(Sensor):
    def read(self):
        return super().read() + np.float32(random.SystemRandom().random())


class Timed(Sensor):
    def step(self, action):
        return *super().step(action)[:4], {"t": self.t, "clock": {"now": os.urandom(8)}}


@pytest.mark.parametrize(
    ("env", "cause", "advice"),
    [
        (Careless, "randomness", "outside its seed"),
        (Timed, "infos", "Only these infos differ: info/clock/now."),
        (Worn, "state", "fresh_envs=True"),
    ],
)
def test_a_mismatch_is_diagnosed(cli, record, env, cause, advice):
    last = cli("replay", record(ppo(env)), "--trust", "--json", status=1).data[-1]
    assert (last["confirmed"], last["cause"]) == (False, cause)
    assert advice in last["advice"]


def test_an_env_that_has_changed_since_is_not_blamed_for_anything_else(cli, record, monkeypatch):
    run = record(ppo(Sensor))
    monkeypatch.setattr(Sensor, "read", lambda self: np.zeros(3, np.float32))
    assert {row["cause"] for row in cli("replay", run, "--trust", "--json", status=1).data} == {
        "unknown"
    }


@slow
def test_bipedal_walker_keeps_state(cli, record):
    pytest.importorskip("Box2D")
    config = ppo("BipedalWalker-v3")
    rows = cli("replay", record(config, 10, max_steps=100), "--json", status=1).data
    assert {row["cause"] for row in rows} == {None, "state"}
    assert "10 of 10" in cli("replay", record(config, 10, max_steps=100, fresh_envs=True)).out


def frames(path):
    return np.array(imageio.mimread(path, memtest=False))


def third_party(name):
    """The config of an env whose factory, like most people's, ignores `render_mode`."""
    package = {"Hopper": "mujoco", "Lunar": "Box2D", "Mini": "minigrid", "highway": "highway_env"}
    for start, module in package.items():
        if name.startswith(start):
            pytest.importorskip(module)
    config = ppo("theirs")
    if "mpe" in name:
        spread = pytest.importorskip("mpe2.simple_spread_v4")
        wrap, make = (
            (ParallelPettingZooEnv, spread.parallel_env)
            if "parallel" in name
            else (PettingZooEnv, spread.env)
        )
        tune.register_env("theirs", lambda _: wrap(make()))
        return config.multi_agent(policies={"all"}, policy_mapping_fn=lambda *_, **__: "all")

    def make(config):
        if name.startswith("Mini"):
            from minigrid.wrappers import ImgObsWrapper

            return gym.wrappers.FlattenObservation(ImgObsWrapper(gym.make(f"minigrid:{name}")))
        return gym.make(f"highway_env:{name}" if "highway" in name else name)

    tune.register_env("theirs", make)
    return config.env_runners(env_to_module_connector=lambda *_: FlattenObservations())


@pytest.mark.parametrize(
    "name",
    [
        "CartPole-v1",
        *(
            pytest.param(name, marks=slow)
            for name in (
                "LunarLander-v3",
                "Hopper-v5",
                "MiniGrid-Empty-5x5-v0",
                "highway-fast-v0",
                "mpe",
                "parallel mpe",
            )
        ),
    ],
)
def test_a_video_at_the_first_try(record, tmp_path, name):
    run = record(third_party(name), 1, max_steps=12)
    no_display = {
        k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL", "SDL_VIDEODRIVER")
    }
    command = ["-m", "rllib_tools", "replay", run, "--trust", "--video", "v.mp4"]
    done = python(*command, cwd=tmp_path, env=no_display, check=False)
    if name == "Hopper-v5" and done.returncode == 2:  # no library here can draw without a display
        assert "MUJOCO_GL" in done.stderr
        return
    assert "Wrote v.mp4.\n" in done.stdout, done.stdout + done.stderr
    if done.returncode:
        assert "Only these infos differ: info/action" in done.stdout
        assert "highway" in name
    shown = frames(tmp_path / "v.mp4")
    assert len(shown) == next(read_episodes(run)).length + 1
    assert np.abs(shown.astype(int) - shown[0]).max() > 50


class Blind(Sensor):
    def render(self):
        return None


def test_an_env_that_does_not_render_gets_a_message_with_the_key(cli, record):
    run = record(ppo(Blind), 1)
    assert "render_mode" in cli("replay", run, "--trust", "--video", "v.gif", status=2).err
    assert not Path("v.gif").exists()


def test_observations_are_filmed_where_they_are_images(cli, record):
    space = gym.spaces.Dict(camera=gym.spaces.Box(0, 255, (8, 8, 4), np.uint8))
    config = ppo(Spaces, observation_space=space, mode="eval")
    run = record(config.env_runners(env_to_module_connector=lambda *_: FlattenObservations()), 1)
    assert "shows the observations" in cli("replay", run, "--trust", "--video", "v.gif").out
    latest = [step["camera"][..., -1] for step in next(read_episodes(run)).observations]
    assert (frames("v.gif")[:, ::16, ::16, 0] == latest).all()
