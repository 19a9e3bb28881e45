"""A mistake gives one line at once, and a failure never costs a good output."""

import shutil
import threading

import numpy as np
import pytest

from tests.episodes.samples import sample
from tests.helpers import python


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ls", ""], "PATH is empty"),
        (["train", ""], "CONFIG is empty"),
        (["compare", "absent", ""], "OTHER is empty"),
        (["show", "absent", "--keys", ""], "--keys is empty"),
        (["show", "absent", "--exclude", ""], "--exclude is empty"),
        (["show", "absent", "--id", ""], "--id is empty"),
        (["report", "absent", "-o", ""], "--output is empty"),
        (["trace", "absent", "-o", ""], "--output is empty"),
        (["export", "absent", "--to", "csv", "-o", ""], "--output is empty"),
        (["report", "absent", "-o", "experiment"], "is a folder"),
        (["export", "absent", "--to", "csv", "-o", "new/"], "is a folder"),
        (
            ["export", "absent", "--to", "rllib", "-o", "experiment/PPO_a_0/params.json"],
            "is a file",
        ),
        (["report", "absent", "-o", "experiment/PPO_a_0/params.json/r.html"], "Cannot write"),
        (["report", "absent", "-o", "/dev/null"], "regular file"),
        (["replay", "absent", "--video", "experiment/PPO_a_0/params.json/v.gif"], "Cannot write"),
        (["replay", "experiment", "--env", "os:getcwd"], "gave a str, which is not an env"),
        (["replay", "experiment", "--env", "os:sep"], "Cannot build the env"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_one_line_before_any_episode_is_read(cli, experiment, arguments, message):
    assert message in cli(*arguments, status=2).err


def test_the_target_of_a_link_is_written(cli, experiment, tmp_path):
    (tmp_path / "target.csv").write_text("old")
    (tmp_path / "link.csv").symlink_to("target.csv")
    cli("export", experiment, "--to", "csv", "-o", "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert "episode_id" in (tmp_path / "target.csv").read_text()


def test_debug_shows_the_traceback(tmp_path):
    for arguments in (["--debug", "ls", "absent"], ["ls", "absent", "--debug"]):
        done = python("-m", "rllib_tools", *arguments, check=False)
        assert done.returncode == 2
        assert "Traceback" in done.stderr
        assert done.stderr.splitlines()[-1].startswith("error: absent does not exist")
    assert "--debug" in python("-m", "rllib_tools", "--help").stdout


LITTLE_MEMORY = """
import resource, sys
import rllib_tools.analysis.export.table
from rllib_tools.cli.main import main

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, resource.RLIM_INFINITY))
main()
"""


@pytest.mark.parametrize("kind", ["an array", "a line"])
def test_a_lack_of_memory_is_no_damaged_line(save, tmp_path, kind):
    steps = {"observations": np.zeros((4, 2**27), np.uint8)}
    if kind == "a line":
        steps = {"infos": [{"text": "." * 2**25}] * 4}
    path = save(sample(0, count=2), sample(1, count=2, **steps))
    (tmp_path / "steps.csv").write_text("good")
    options = "--to", "csv", "--keys", "obs/0", "--keys", "info/*"
    done = python("-c", LITTLE_MEMORY, "export", path, *options, cwd=tmp_path, check=False)
    assert done.returncode == 2
    assert "Memory ran out" in done.stderr
    assert "torn" not in done.stderr
    assert (tmp_path / "steps.csv").read_text() == "good"


def test_folders_may_go_while_a_run_is_listed(cli, experiment):
    traces, done = experiment / "PPO_a_0/traces", threading.Event()

    def churn():
        while not done.is_set():
            for number in range(30):
                (traces / f"iter_{number}/inner").mkdir(parents=True)
            shutil.rmtree(traces)

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(100):
            assert len(cli("ls", experiment, "--json").data) == 4
    finally:
        done.set()
        thread.join()
