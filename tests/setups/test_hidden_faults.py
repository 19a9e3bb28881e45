"""The fixture `no_hidden_faults` sees what a feature swallows, wherever that happens."""

import re

import pytest

from tests.helpers import python

TESTS = """
import pytest
from rllib_tools import TraceEpisode
from rllib_tools.output.write import Call, Tally
from rllib_tools.output.write_queue import WriteQueue
from tests.helpers import ppo
from tests.setups.test_tune import fit

BUGGY = TraceEpisode.options(select=lambda episode: 1 / 0)

def write(act):
    queue = WriteQueue()
    queue.submit(Call(act, "it", Tally()))
    queue.close()

def test_runner(build):
    build(ppo(runners=1).callbacks(BUGGY)).train()

def test_trial(ray_instance, tmp_path):
    fit(ppo().callbacks(BUGGY), tmp_path, 1)

def test_writer():
    write(lambda: 1 / 0)

@pytest.mark.expects_fault("KeyError")
def test_another_was_expected():
    write(lambda: 1 / 0)

@pytest.mark.expects_fault("ZeroDivisionError", "Lost it")
def test_expected():
    write(lambda: 1 / 0)

def test_sound():
    write(lambda: None)
"""


@pytest.mark.slow
def test_a_swallowed_exception_fails_a_test_that_does_not_expect_it(tmp_path):
    (tmp_path / "test_it.py").write_text(TESTS)
    out = python("-m", "pytest", "-p", "tests.conftest", cwd=tmp_path, check=False).stdout
    failed = re.findall(r"^ERROR test_it.py::test_(\w+)", out, re.MULTILINE)
    assert failed == ["runner", "trial", "writer", "another_was_expected"], out
    assert "6 passed" in out
