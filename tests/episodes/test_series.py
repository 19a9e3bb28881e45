import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rllib_tools import Episode
from rllib_tools.episodes.naming import Selection, matches
from rllib_tools.episodes.series.flatten import flatten
from rllib_tools.output.folder import Folder
from rllib_tools.output.tensorboard.trace import Trace
from tests.helpers import card, curves


def numbers(episode, *selection):
    found = flatten(episode, Selection(*selection)).numbers
    return {
        name: list(zip(s.steps.tolist(), s.values.tolist(), strict=True))
        for name, s in found.items()
    }


keys = st.sampled_from(["a", "b", "a/b", "a%2Fb", "%", "1", 1, "1%(int)", "", None, "None", "%25"])
trees = st.recursive(
    st.just(0), lambda inner: st.dictionaries(keys, inner, max_size=4), max_leaves=12
)


def count_leaves(value):
    return sum(map(count_leaves, value.values())) if isinstance(value, dict) else 1


@given(st.dictionaries(keys, trees))
def test_two_keys_never_share_a_name(info):
    assert len(numbers(Episode(infos=[info]))) == count_leaves(info)


@given(st.lists(st.dictionaries(st.sampled_from("abcde"), st.integers(0, 99)), min_size=1))
def test_each_value_stands_at_its_step_whatever_keys_the_steps_have(infos):
    assert numbers(Episode(infos=infos)) == {
        f"info/{key}": [(step, info[key]) for step, info in enumerate(infos) if key in info]
        for key in set().union(*infos)
    }


def test_a_key_that_changes_its_type_and_shape():
    infos = [{"v": 1}, {"v": "off"}, {"v": [2, 3]}, {"v": np.array([4])}, {"v": None}, {"v": 5.5}]
    assert numbers(Episode(infos=infos)) == {
        "info/v": [(0, 1), (5, 5.5)],
        "info/v/0": [(2, 2), (3, 4)],
        "info/v/1": [(2, 3)],
    }
    assert flatten(Episode(infos=infos)).texts["info/v"].values.tolist() == ["off", "None"]


def test_nested_observations_and_scalar_actions():
    observations = [
        {"at": (t, np.array([t, -t])), "image": np.zeros((4, 4, 3), np.uint8)} for t in (1, 2)
    ]
    episode = Episode(observations=observations, actions=[3])
    assert numbers(episode) == {
        "obs/at/0": [(0, 1), (1, 2)],
        "obs/at/1/0": [(0, 1), (1, 2)],
        "obs/at/1/1": [(0, -1), (1, -2)],
        "action/0": [(1, 3)],
    }
    assert flatten(episode, Selection(("obs/*",))).left_out == {"obs/image": (4, 4, 3)}
    assert len(numbers(episode, ("obs/image/0/*",))) == 12
    assert not flatten(episode, Selection(None, ("obs/image",))).left_out


@pytest.mark.parametrize(
    ("pattern", "name", "multi_agent", "expected"),
    [
        ("obs/1", "obs/10", False, False),
        ("info/battery", "info/battery/level", False, True),
        ("info/a[0]", "info/a[0]", False, True),
        ("info/cost", "info/red/cost", True, True),
        ("info/red/cost", "info/red/cost", True, True),
        ("info/blue/cost", "info/red/cost", True, False),
        ("info/cost", "info/red/cost", False, False),
    ],
)
def test_patterns(pattern, name, multi_agent, expected):
    assert matches(pattern, name, multi_agent) is expected


def test_tensorboard_gets_what_is_not_finite_and_no_false_infinity(tmp_path):
    infos = [{"v": value} for value in (1.0, float("inf"), 1e300, -(10**400), float("nan"))]
    Trace.of(Episode(infos=infos), Selection()).write(Folder.at(tmp_path), "run", "heading")
    (one, infinite, not_a_number) = curves(tmp_path)["trace_info/v"]
    assert (one, infinite, not_a_number[0]) == ((0, 1), (1, float("inf")), 4)
    assert np.isnan(not_a_number[1])
    assert "info/v has points past float32" in card(tmp_path)
