"""`show` and the tables of steps, on episodes that are long, wide or sparse."""

import tracemalloc

import numpy as np
import pyarrow.parquet
import pytest

from rllib_tools import steps_frame
from rllib_tools.analysis.query import loading
from rllib_tools.support import progress
from tests.episodes.samples import sample


def long_episode(length, index=0, count=1, **fields):
    steps = {"observations": None, "actions": None, "rewards": [1.0] * length, "infos": None}
    return sample(index, count=count, **steps | fields)


def test_steps_picks_rows(cli, save):
    path = save(long_episode(200, infos=[{"t": t} for t in range(201)]))
    for steps, expected in (("100-120", range(100, 121)), ("7", [7]), ("198-", range(198, 201))):
        data = cli("show", path, "--steps", steps, "--json").data["steps"]
        assert data["step"] == data["info/t"] == list(expected)
    assert "0 to 200" in cli("show", path, "--steps", "300-310", status=2).err
    assert "like 100-120" in cli("show", path, "--steps", "9-3", status=2).err


@pytest.mark.parametrize("steps", ["0-1", "0-"])
def test_it_fits_the_terminal_and_names_what_does_not_fit(cli, save, monkeypatch, steps):
    monkeypatch.setenv("COLUMNS", "70")
    infos = [{"text": "long " * 99, "k" * 99: 1, **{f"key_{i}": i for i in range(60)}}] * 301
    out = cli("show", save(long_episode(300, infos=infos)), "--steps", steps).out
    assert max(map(len, out.splitlines())) <= 70
    shown = sum(len(line.split()) - 1 for line in out.splitlines() if line.startswith("step "))
    assert shown == 64 if steps == "0-1" else f"{64 - shown} more series do not fit" in out


def test_frames_are_not_decoded_unless_they_are_named(cli, save):
    frames = np.zeros((1001, 210, 160, 3), np.uint8)
    path = save(long_episode(1000, observations=frames, infos=[{"lives": 3}] * 1001))
    cli("show", path)
    tracemalloc.start()
    for command in (["show"], ["show", "--keys", "*"], ["ls", "--where", "info/lives > 0"]):
        cli(*command, path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.nbytes / 4
    wide = np.arange(400.0).reshape(4, 100)
    path = save(sample(count=1, observations=wide))
    assert steps_frame(path, keys=["obs/99"])["obs/99"].tolist() == wide[:, 99].tolist()


def test_a_new_key_at_each_step_is_refused_with_the_way_out(cli, save, monkeypatch):
    def odd(index):
        return long_episode(6000, index, 2, infos=[{f"k{index}_{t}": t} for t in range(6001)])

    path = save(odd(0), odd(1))
    for command in (["show"], ["export", "--to", "parquet"]):
        assert "--keys" in cli(*command, path, "--seed", 100, status=2).err
    with pytest.raises(ValueError, match="nearly all"):
        steps_frame(path)
    assert "12,002 rows" in cli("export", path, "--to", "csv", "--keys", "reward").out
    monkeypatch.setenv("COLUMNS", "80")
    assert "more series do not fit" in cli("show", path).out


@pytest.mark.parametrize("batch_bytes", [1, 10**6])
def test_batches_change_nothing(cli, save, monkeypatch, tmp_path, batch_bytes):
    monkeypatch.setattr(loading, "_BATCH_BYTES", batch_bytes)
    path = save(
        long_episode(2, 0, infos=[{"x": 1}, {}, {"x": 2}], actions=[5, 6], rewards=[1.0, 2.0]),
        long_episode(1, 1, infos=[{"x": "a"}, {"y": 3}], actions=[7], rewards=[4.0], label="b"),
    )
    cli("export", path, "--to", "parquet")
    table = pyarrow.parquet.read_table(tmp_path / "steps.parquet").to_pydict()
    assert list(table)[6:8] == ["label", "step"]
    assert {name: table[name] for name in list(table)[6:]} == {
        "label": [None, None, None, "b", "b"],
        "step": [0, 1, 2, 0, 1],
        "info/x": [1, None, 2, None, None],
        "info/y": [None, None, None, None, 3],
        "action/0": [None, 5, 6, None, 7],
        "reward/step": [None, 1, 2, None, 4],
        "reward/cumulative": [None, 1, 3, None, 4],
        "info/x%(text)": [None, None, None, "a", None],
    }
    assert steps_frame(path)["info/x"].dropna().to_dict() == {0: 1, 2: 2, 3: "a"}


def test_long_work_says_how_far_it_is(cli, experiment, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    done = cli("ls", experiment, "--json")
    assert done.err == "Reading files: 0 of 5\n"
