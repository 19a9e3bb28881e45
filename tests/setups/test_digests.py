"""Two processes that build an env alike give it one digest."""

import os

import pytest

from rllib_tools.episodes.codec.fingerprint import env_digest
from tests.helpers import python

PROGRAM = """
import dataclasses
from rllib_tools.episodes.codec.fingerprint import env_digest
from rllib_tools.runs.settings import parameters_of

@dataclasses.dataclass
class Level:
    items: set

names = {"key", "door", "lava", "it's", "goal"}
print(list(names))
configs = names, [frozenset(names)], {frozenset(names): 1}, {(n, 1) for n in names}, Level(names)
print([env_digest("e", {"a": each}) for each in (*configs, {1, None, b"x", *names})])
print(parameters_of({"env_config": {"a": str(names)}}))
"""


def test_sets_of_strings_give_one_digest_in_every_process():
    runs = [python("-c", PROGRAM, env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "123"]
    orders, digests, parameters = zip(*(run.stdout.splitlines() for run in runs), strict=True)
    assert len(set(orders)) > 1
    assert len(set(digests)) == len(set(parameters)) == 1
    assert env_digest("e", {"a": {"x", "y"}}) != env_digest("e", {"a": {"x", "z"}})


@pytest.mark.parametrize(
    ("config", "of_0_2_0"),
    [
        ({}, "env-1ec3034724e79960"),
        ({"a": {8, 1, 2.5}}, "env-a735bb2fc43f9387"),
        ({"a": {(3, 1), (0, 9), (2, 2)}}, "env-8b56e187c220375e"),
        ({"a": ["b", "a"], "s": {"x"}, "t": "{'b', 'a'}"}, "env-8463ca22ac125110"),
    ],
)
def test_other_configs_keep_the_digest_that_was_stored(config, of_0_2_0):
    assert env_digest("e", config) == of_0_2_0
