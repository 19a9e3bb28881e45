"""The envs and episodes that are measured."""

import math
import uuid
from pathlib import Path

import gymnasium as gym
import numpy as np
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module.observation_preprocessor import (
    SingleAgentObservationPreprocessor,
)

import rllib_tools as rt
from rllib_tools.episodes.codec import record
from rllib_tools.episodes.codec.values import Encoder
from rllib_tools.episodes.episode import with_fields
from rllib_tools.episodes.spaces import describe_space


class CartPoleWithInfos(gym.Wrapper):
    def __init__(self, config=None):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.env.step(action)
        x, speed, angle, spin = observation.tolist()
        info = {"x": x, "speed": speed, "angle": angle, "spin": spin, "energy": speed**2 + spin**2}
        info |= {"push": int(action), "left": x < 0, "is_upright": abs(angle) < 0.05}
        return observation, reward, terminated, truncated, info


class Frames(gym.Env):
    """Episodes of 100 steps of 84x84x4 frames, a tenth of each of them noise."""

    observation_space = gym.spaces.Box(0, 255, (84, 84, 4), np.uint8)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config=None):
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.steps += 1
        frame = np.zeros((84, 84, 4), np.uint8)
        frame[:8] = self.np_random.integers(0, 256, (8, 84, 4))
        return frame, 1.0, False, self.steps > 100, {}


def start_ray():
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)


def on_runners(group, function):
    return group.foreach_env_runner(lambda _: function(), local_env_runner=False)


def cartpole(envs=16, runners=0):
    config = PPOConfig().environment(CartPoleWithInfos).debugging(seed=0)
    return config.env_runners(num_env_runners=runners, num_envs_per_env_runner=envs)


class Pong(gym.Wrapper):
    def __init__(self, config=None):
        super().__init__(pong())


class ManyInfos(CartPoleWithInfos):
    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {f"x{n}": info["x"] + n for n in range(22)}


def many_infos():
    return cartpole().environment(ManyInfos)


def hopper():
    return cartpole().environment("Hopper-v5")


def atari():
    model = {"conv_filters": [[16, 8, 4], [32, 4, 2], [64, 4, 2]], "head_fcnet_hiddens": [256]}
    config = cartpole(4).environment(Pong).rl_module(model_config=model)
    return config.env_runners(env_to_module_connector=lambda *_, **__: AsFloats())


class AsFloats(SingleAgentObservationPreprocessor):
    def recompute_output_observation_space(self, input_observation_space, input_action_space):
        return gym.spaces.Box(0, 1, input_observation_space.shape, np.float32)

    def preprocess(self, observation, episode):
        return observation.astype(np.float32) / 255


def everything(config, **evaluation):
    """Every callback, none of which will stop the run."""
    callbacks = [
        rt.TraceEpisode.options(select="best", source="both"),
        *(
            rt.LogEpisodeStats,
            rt.LogPerEnv,
            rt.LogResults,
            rt.RecordIncidents,
            rt.SaveBestCheckpoint,
        ),
        rt.StopOnThreshold.options(threshold=1e9),
        rt.StopOnPlateau.options(patience=10**9),
        rt.StopOnEpisode.options(count=10**9),
        rt.StopOnNonFinite,
    ]
    function = rt.RecordEvaluation()
    return config.callbacks(callbacks).evaluation(custom_evaluation_function=function, **evaluation)


def play(env, policy, steps):
    observation, info = env.reset(seed=0)
    columns = {"observations": [observation], "infos": [info], "actions": [], "rewards": []}
    for _ in range(steps):
        action = policy(observation)
        observation, reward, terminated, _, info = env.step(action)
        for name, value in zip(columns, (observation, info, action, reward), strict=True):
            columns[name].append(value)
        if terminated:
            break
    return rt.Episode(**columns, seed=0, terminated=bool(terminated), truncated=not terminated)


def small(steps=500):
    return play(CartPoleWithInfos(), lambda seen: np.int32(seen @ [0.1, 0.3, 3, 1] > 0), steps)


def wide():
    env = gym.make("Humanoid-v4", terminate_when_unhealthy=False)
    env = gym.wrappers.DtypeObservation(env, np.float32)
    env.action_space.seed(0)
    return play(env, lambda _: env.action_space.sample(), 1000)


def mixed():
    """CartPole whose infos also hold an array, a tuple and now and then a NaN."""
    episode = small()
    for observation, info in zip(episode.observations[1:], episode.infos[1:], strict=True):
        info["state"], info["place"] = observation.copy(), (info["x"], info["angle"])
        info["time_to_fall"] = 1 / info["spin"] if info["spin"] > 0 else math.nan
    return episode


def pong(config=None):
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    env = gym.wrappers.FrameStackObservation(gym.make("ALE/Pong-v5", obs_type="grayscale"), 4)
    rows, columns = np.arange(84) * 210 // 84, np.arange(84) * 160 // 84
    return gym.wrappers.TransformObservation(
        env,
        lambda frames: frames[:, rows][:, :, columns].transpose(1, 2, 0).copy(),
        Frames.observation_space,
    )


def pixels():
    env = pong()
    env.action_space.seed(0)
    return play(env, lambda _: env.action_space.sample(), 1000)


def write_run(folder, episode, num_iterations, num_episodes, trial="default"):
    """Writes copies of one episode, with the summaries that a run would give them."""
    env, steps = CartPoleWithInfos(), record.encode_steps(episode, Encoder())
    spaces = {"observation": env.observation_space, "action": env.action_space}
    shared = {
        "trial": trial,
        "run_id": f"run-{trial}",
        "written_at": "2026-01-01T00:00:00+00:00",
        "num_played": num_episodes,
        "num_written": num_episodes,
        "spaces": {name: describe_space(space) for name, space in spaces.items()},
    }
    Path(folder, "episodes").mkdir(parents=True)
    for iteration in range(num_iterations):
        shared |= {"iteration": iteration, "evaluation_id": uuid.uuid4().hex}
        with Path(folder, f"episodes/iter_{iteration:06}.jsonl").open("wb") as file:
            for index in range(num_episodes):
                ids = {"index": index, "seed": index, "episode_id": uuid.uuid4().hex}
                own = with_fields(episode, episode_return=float(index), **ids, **shared)
                file.write(record.encode_summary(own, Encoder()) + steps)
