import re

import pytest

from tests.helpers import ROOT, python

EXPECTED = {
    "clone_best_episodes": (r"random policy: -?[0-2]?\d\.\d, clone: [89]\.\d", 1),
    "does_not_learn": (
        r"(?s)return is [12]\d\..*problem  obs/4 .*return is \d{3}\..*Found no problems",
        1,
    ),
    "infos_per_env": (r"runner_0_env_[0-3]\n", 4),
    "stop_at_truncation": (r"(?s)total loss -?\d.*Stopped: \d+ episodes? truncated.*seconds", 1),
    "best_cartpole": (r"best: (\S+) at iteration \d+; evaluated again: \1\n", 1),
    "plain_loop": (r"iteration [24], seed 100000\d: ends \w+", 8),
    "tune_sweep": (r"lr \S+: returns by seed \{1000000: .*1000003: ", 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_an_example_runs(name):
    pattern, count = EXPECTED[name]
    assert len(re.findall(pattern, python("-m", f"examples.{name}").stdout)) == count


def test_every_example_is_run():
    assert {path.stem for path in (ROOT / "examples").glob("*.py")} == {
        "rover",
        "hot_rover",
        *EXPECTED,
    }
