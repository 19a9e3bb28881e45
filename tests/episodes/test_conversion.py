"""What we hand to RLlib is checked with RLlib's own functions."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from ray.rllib.utils.spaces.space_utils import get_base_struct_from_space, unsquash_action

from rllib_tools import steps_frame
from rllib_tools.episodes.convert import to_batch
from rllib_tools.episodes.series.flatten import flatten
from rllib_tools.episodes.spaces import describe_space
from tests.episodes.samples import line, round_trip, sample
from tests.helpers import assert_same

ROWS = [[t, t + 10, t + 100] for t in range(4)]
BOX = spaces.Box(0, 200, (3,), np.float32)


def described(observation=BOX, action=None):
    action = spaces.Discrete(2) if action is None else action
    return {"observation": describe_space(observation), "action": describe_space(action)}


@pytest.mark.parametrize("kind", [list, tuple])
def test_observations_that_are_lists_give_a_row_a_step(kind):
    episode = round_trip(sample(observations=list(map(kind, ROWS)), spaces=described()))
    rows = np.array(ROWS, np.float32)
    assert_same([to_batch(episode)[name] for name in ("obs", "new_obs")], [rows[:-1], rows[1:]])
    assert_same(episode.to_rllib().to_numpy().get_observations(), rows)


def test_lists_within_other_spaces():
    space = spaces.Dict(at=BOX, pair=spaces.Tuple([spaces.Discrete(9), BOX]))
    steps = [{"at": row, "pair": [row[0], row]} for row in ROWS]
    batch = to_batch(round_trip(sample(observations=steps, spaces=described(space))))
    rows = np.array(ROWS[:-1], np.float32)
    assert_same(batch["obs"], {"at": rows, "pair": (np.arange(3), rows)})
    assert to_batch(sample(observations=ROWS))["obs"].tolist() == ROWS[:-1]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(5, 9, (2,), np.int64),
        spaces.Box(np.array([-100, 3]), np.array([100, 7]), dtype=np.int8),
        spaces.Box(5, np.inf, (2,), np.int64),
        spaces.Box(5, np.inf, (2,), np.int32),
        spaces.Box(100, 200, (2,), np.float32),
        spaces.Box(100, np.inf, (2,), np.float64),
    ],
    ids=str,
)
def test_unsquashing_gives_the_recorded_action(space):
    space.seed(0)
    actions = [space.sample() for _ in range(3)]
    episode = round_trip(sample(actions=actions, spaces=described(action=space)))
    scaled = episode.to_rllib(normalize_actions=True).get_actions()
    back = [unsquash_action(action, get_base_struct_from_space(space)) for action in scaled]
    np.testing.assert_allclose(back, actions, rtol=1e-6)


def test_a_cut_episode_is_truncated():
    batch = to_batch(sample(terminated=False))
    assert batch["truncateds"].tolist() == [False, False, True]
    assert not batch["terminateds"].any()


def test_the_bound_of_an_unbounded_integer_box_reads_as_a_number():
    episode = round_trip(sample(spaces=described(spaces.Box(0, np.inf, (2,), np.int64))))
    assert episode.spaces["observation"]["high"] == 2**63 - 1


@pytest.mark.parametrize("code", np.typecodes["AllInteger"] + "?efd")
@pytest.mark.parametrize("shape", [(), (2,)])
def test_arrays_of_each_of_numpys_types(code, shape):
    value = np.ones(shape, code)
    episode = sample(infos=[{"v": value}] * 4, actions=[value] * 3, rewards=[value.flat[0]] * 3)
    json.loads(line(episode))
    assert_same(round_trip(episode).infos, episode.infos)
    assert_same(round_trip(episode).actions, episode.actions)


@pytest.mark.parametrize("unit", ["ns", "s", "D"])
def test_dates_and_durations_are_not_numbers(tmp_path, unit):
    day, span = np.datetime64("2020-01-02", unit), np.timedelta64(1, "D").astype(f"m8[{unit}]")
    info = {"day": day, "days": np.array([day, day + span]), "span": span}
    (tmp_path / "e.jsonl").write_bytes(line(sample(count=1, infos=[{}, info, info, info])))
    row = steps_frame(tmp_path, keys=["info"]).iloc[1]
    assert row["info/day"] == pd.Timestamp("2020-01-02")
    assert row["info/days/1"] == pd.Timestamp("2020-01-03")
    assert row["info/span"] == pd.Timedelta(days=1)
    sent = pickle.loads(pickle.dumps(flatten(sample(infos=[info] * 4))))
    assert sent.texts["info/day"].values[0].startswith("2020-01-02")
