"""A key of the env's config that is given on the command line reaches the env, or is refused."""

import dataclasses

import numpy as np
import pytest

from rllib_tools import read_episodes
from rllib_tools.analysis.replay.env_keys import refuse_unread
from rllib_tools.analysis.replay.envs import Recipe
from tests.envs import Script
from tests.helpers import evaluated, ppo


class Windy(Script):
    def __init__(self, config):
        wind = config.get("wind", 0)
        if wind > config.get("max_wind", 100):
            raise ValueError("the wind is above max_wind")
        super().__init__({"infos": [{}] * 3, "rewards": [1.0, -float(wind)]})


class Late(Script):
    """Reads `storm` only after its first thousand steps."""

    def __init__(self, config):
        super().__init__({**config, "infos": [{}] * 2000})

    def advance(self, action):
        if self.t > 1000:
            self.storm = self.config["weather"].get("storm")
        return super().advance(action)


@dataclasses.dataclass
class Settings:
    gust: float = 0


def by_fields(config):
    return Windy({"wind": Settings(**config).gust})


def by_attributes(config):
    settings = Settings()
    vars(settings).update({f"{key}"[:9]: value for key, value in config.items()})
    return Windy({"wind": settings.gust})


def unseeded(config):
    return Windy({"wind": config.get("wind", 0) + np.random.default_rng().random()})


def test_an_env_that_ignores_its_seed_does_not_hide_a_misspelt_key():
    with pytest.raises(ValueError, match="Did you mean 'wind'"):
        refuse_unread([Recipe(unseeded, {"wnid": 5})], ["wnid"])


def test_a_misspelt_key_is_refused_with_the_near_name(saved, cli):
    checkpoint = saved(ppo(Windy))
    for option in (["--vary", "wnid=0,5"], ["--env-config", '{"wnid": 5}']):
        error = cli("evaluate", checkpoint, *option, status=2).err
        assert "does not read 'wnid' from its config. Did you mean 'wind'?" in error
    cli("evaluate", checkpoint, "-n", 1, "--vary", "wind=0,5", "-o", "varied")
    assert sorted(episode.episode_return for episode in read_episodes("varied")) == [-4, 1]


@pytest.mark.parametrize(
    ("env", "config", "path"),
    [
        (Windy, {"max_wind": 3}, "max_wind"),
        (Late, {"weather": {"storm": 1}}, "weather/storm"),
        (by_fields, {"gust": 0}, "gust"),
        (by_attributes, {"gust": 2}, "gust"),
        ("Pendulum-v1", {"g": 5.0}, "g"),
    ],
)
def test_a_key_passes_however_the_env_reads_it(env, config, path):
    refuse_unread([Recipe(env, config)], [path])
    if env in (Windy, by_attributes):
        with pytest.raises(ValueError, match="does not read 'gusst'"):
            refuse_unread([Recipe(env, {**config, "gusst": 1})], [path, "gusst"])


def test_replay_keeps_the_runs_config_beside_the_given_one(build, cli):
    algorithm = build(evaluated(ppo(Windy, max_wind=1), episodes=1))
    algorithm.evaluate()
    replay = ["replay", algorithm.logdir, "--trust", "--env-config"]
    assert "the wind is above max_wind" in cli(*replay, '{"wind": 2}', status=2).err
    assert "Did you mean 'wind'?" in cli(*replay, '{"wnid": 1}', status=2).err
    cli(*replay, '{"wind": 2, "__replace__": true}', status=1)
    cli(*replay, "{}")
