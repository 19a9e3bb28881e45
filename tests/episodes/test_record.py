import collections
import dataclasses
import datetime
import enum
import json
import threading
import uuid

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from rllib_tools import Episode, read_episodes
from rllib_tools.episodes.snapshot import Opaque, snapshot
from tests.episodes.samples import evaluation, line, round_trip, sample
from tests.helpers import ROOT, assert_same, python

numeric = st.one_of(
    npst.boolean_dtypes(),
    npst.integer_dtypes(),
    npst.unsigned_integer_dtypes(),
    npst.floating_dtypes(),
    npst.complex_number_dtypes(),
)
shapes = npst.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=6)
texts = st.text(st.characters(exclude_categories=[]), max_size=5) | st.sampled_from(
    ["$type", "null"]
)
keys = texts | st.integers() | st.none() | st.tuples(st.integers(), texts)
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    texts,
    st.binary(max_size=5),
    st.floats(width=32).map(np.float32),
    st.integers(-(2**63), 2**63 - 1).map(np.int64),
    npst.arrays(numeric | npst.unicode_string_dtypes(max_len=3), shapes),
)
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(keys, inner, max_size=3)
    ),
    max_leaves=6,
)


def spaces():
    """A strategy of strategies: each draws the values of one space."""
    leaf = st.builds(npst.arrays, numeric, shapes) | st.sampled_from(
        [st.integers(), st.floats(), texts]
    )
    return st.recursive(
        leaf,
        lambda inner: (
            st.lists(inner, max_size=2).map(lambda parts: st.tuples(*parts))
            | st.dictionaries(keys, inner, max_size=2).map(st.fixed_dictionaries)
            | st.dictionaries(keys, inner, max_size=2).map(
                lambda d: st.fixed_dictionaries({}, optional=d)
            )
        ),
        max_leaves=3,
    )


def strict(episode):
    json.loads(line(episode).decode(), parse_constant=pytest.fail)
    assert line(episode).count(b"\n") == 1
    return round_trip(episode)


@settings(max_examples=200)
@given(st.lists(st.dictionaries(keys, values, max_size=3), min_size=1, max_size=3))
def test_infos_come_back_equal(infos):
    assert_same(strict(Episode(infos=infos)).infos, infos, bits=False)


@settings(max_examples=300)
@given(spaces().flatmap(lambda space: st.lists(space, min_size=2, max_size=4)))
def test_observations_and_actions_come_back_bit_for_bit(steps):
    episode = strict(Episode(observations=steps, actions=steps[1:]))
    for got, expected in zip(
        [*episode.observations, *episode.actions], [*steps, *steps[1:]], strict=True
    ):
        assert_same(_native_scalars(got), _native_scalars(expected))


@given(
    spaces().flatmap(
        lambda space: st.lists(st.fixed_dictionaries({"k": space}), min_size=2, max_size=4)
    )
)
def test_infos_whose_steps_are_alike_come_back_equal(infos):
    infos[0]["tagged"] = b""  # so that they are not written in one call
    strict(episode := Episode(infos=infos))
    assert_same(round_trip(episode).infos, infos, bits=False)


def _native_scalars(value):
    """Indexing an array over steps gives a scalar where the env gave a 0-d array."""
    if isinstance(value, dict):
        return {key: _native_scalars(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_native_scalars, value))
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


@given(st.lists(values, min_size=1, max_size=3))
def test_steps_of_no_one_space_come_back_too(steps):
    assert len(strict(Episode(actions=steps)).actions) == len(steps)
    assert_same(strict(Episode(actions=[None, *steps])).actions, [None, *steps])


@given(st.lists(st.floats() | st.integers(-9, 9), min_size=1, max_size=5))
def test_rewards_and_return_come_back(rewards):
    episode = strict(Episode(rewards=rewards))
    assert_same(episode.rewards.tolist(), rewards)
    total = 0.0
    for reward in rewards:
        total += reward
    assert_same(episode.episode_return, total)


def test_the_float32_that_decimals_lose():
    observations = np.array([[0x15AE43FD, 0x95AE43FD]] * 2, np.uint32).view(np.float32)
    assert np.float32(float(str(observations[0, 0]))) != observations[0, 0]
    assert_same(round_trip(Episode(observations=observations)).observations, observations)


def test_small_arrays_are_readable_and_frames_are_compressed():
    assert json.loads(line(sample()))["observations"][1] == [0.2, 0.3]
    frames = np.zeros((50, 84, 84, 4), np.uint8)
    frames[:, 3, 3] = np.arange(50)[:, None]
    episode = Episode(
        observations=[{"frame": frame[::-1], "t": t} for t, frame in enumerate(frames)]
    )
    assert len(line(episode)) < frames.nbytes / 50
    assert_same(round_trip(episode).observations[49], {"frame": frames[49, ::-1], "t": 49})


def test_the_order_of_agents_in_each_step_is_kept():
    actions = [{"a": np.int32(1), "b": np.int32(2)}, {"b": np.int32(3), "a": np.int32(4)}]
    assert_same(round_trip(Episode(actions=actions)).actions, actions)


class Hostile:
    def __repr__(self):
        raise RuntimeError


def test_a_snapshot_never_raises_and_never_aliases():
    loop = {"list": [1]}
    loop["self"] = loop
    copied = snapshot({"loop": loop, "bad": Hostile(), "ordered": collections.OrderedDict(a=[2])})
    loop["list"].append(2)
    assert copied["loop"]["list"] == [1]
    assert isinstance(copied["loop"]["self"], Opaque)
    assert copied["bad"].repr == "<repr() failed>"
    assert copied["ordered"] == {"a": [2]}
    assert snapshot(np.ma.array([1, 2], mask=[0, 1])) == [1, None]


def test_objects_and_sets():
    (info,) = round_trip(Episode(infos=[{"lock": threading.Lock(), "seen": {1, (2, 3)}}])).infos
    assert (info["lock"].type, info["seen"]) == ("_thread.lock", {1, (2, 3)})


@dataclasses.dataclass
class Point:
    x: int = 1


Mood = enum.Enum("Mood", ["CALM"])


@pytest.mark.parametrize("others", [{"x": 0.5}, {"x": np.float32(0.5)}, {"x": None, "y": [1]}])
@pytest.mark.parametrize("length", [1, 3000])
def test_one_odd_value_among_plain_ones_is_not_rewritten(others, length):
    def last(value):
        infos = [dict(others) for _ in range(length)] + [{"v": value}]
        episode = strict(Episode(infos=infos, env_config={"v": value}))
        assert_same(episode.infos[:-1], infos[:-1], bits=False)
        assert_same(episode.env_config, episode.infos[-1])
        return episode.infos[-1]["v"]

    for value in ((), (1, 2), [(1,)], float("nan"), -float("inf"), None, 2**53 + 1, "null", -0.0):
        assert repr(last(value)) == repr(value)
    assert last({"$type": "float", "value": "inf"}) == {"$type": "float", "value": "inf"}
    assert last(np.float32(0.1)) == 0.10000000149011612
    for value in (Mood.CALM, uuid.UUID(int=1), datetime.date(2026, 1, 1), Point()):
        assert last(value) == Opaque.of(value)


def test_misaligned_steps_are_refused():
    with pytest.raises(ValueError, match="start with the reset's"):
        Episode(observations=[1, 2], actions=[0, 0])


def test_pandas_reads_a_file_as_a_table_of_episodes(tmp_path):
    (tmp_path / "e.jsonl").write_bytes(evaluation())
    table = pd.read_json(tmp_path / "e.jsonl", lines=True)
    assert table["episode_return"].tolist() == [1.5, 2.5, 3.5]
    assert next(iter(table)) == "format"


def test_a_file_of_format_1_opens_whole():
    single, multi = read_episodes(ROOT / "tests/data/format_1.jsonl")
    assert (single.format, single.seed, single.length, single.ending) == (1, 7, 2, "truncated")
    assert single.episode_return == float("inf")
    frames = np.zeros((3, 30, 30), np.uint8)
    frames[:, 0, 0] = [1, 2, 3]
    assert_same(
        single.observations, [{"frame": f, "pair": (t, "text")} for t, f in enumerate(frames)]
    )
    assert_same(single.actions, np.array([[0.1], [-0.2]], np.float32))
    assert_same(single.rewards, np.array([1.0, np.inf]))
    odd = {1: None, "1": float("nan"), "$type": b"\xff", "big": 2**70, "t": (1, {2}), "s": "\ud800"}
    assert_same(single.infos, [{}, odd, {"o": Opaque("a.B", "<B>"), "array": np.eye(2)}])
    assert multi.agents[0]["module"] == "first"
    assert_same(multi.observations, [{0: np.ones(2, np.float32)}, {1: np.zeros(2, np.float32)}])
    assert_same(multi.actions, [{0: np.int32(1)}])
    assert multi.rewards == [{0: 0.5}]


def test_importing_and_reading_load_neither_ray_nor_torch():
    code = (
        "import sys, rllib_tools;"
        "assert len(list(rllib_tools.read_episodes('tests/data/format_1.jsonl'))) == 2;"
        "assert not {'ray', 'torch'} & set(sys.modules)"
    )
    assert python("-c", code).returncode == 0
