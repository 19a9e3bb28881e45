"""The table of the summary's fields reaches the file, the index, `--where` and the docs."""

import json
import re

import numpy as np
import pytest

from rllib_tools import RecordEvaluation, read_episodes
from rllib_tools.episodes.episode import SUMMARY_TABLE
from tests.episodes.samples import line, sample
from tests.helpers import ROOT, evaluated, ppo

# The others have a few legal values, or follow from the steps.
FREE = [
    field
    for field in SUMMARY_TABLE
    if field.kind in (int, float, str)
    and field.name not in ("format", "length", "ending", "source", "incident", "num_written")
]


@pytest.mark.parametrize("field", FREE, ids=lambda field: field.name)
def test_each_field_is_written_and_can_be_searched(tmp_path, field):
    values = {int: (1, 2), float: (0.25, 0.5), str: ("one", "two")}[field.kind]
    lines = []
    for position, value in enumerate(values):
        fields = {"index": position, "count": 1, field.name: value}
        lines.append(line(sample(**fields)))
        assert json.loads(lines[-1])[field.name] == value
    (tmp_path / "e.jsonl").write_bytes(b"".join(lines))
    (found,) = read_episodes(tmp_path, where=f"{field.name} == {values[1]!r}")
    assert getattr(found, field.name) == values[1]


def test_each_field_is_in_the_docs():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference/format.md").read_text(), re.M)
    assert {field.name for field in SUMMARY_TABLE} <= set(re.findall(r"\w+", " ".join(rows)))


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ({"is_success": np.True_}, 1),
        ({"is_success": False, "success": True}, 0),
        ({"success": np.float32(1)}, 1),
        ({"is_success": "yes"}, None),
        ({"is_success": float("nan")}, None),
        ({"success": np.ones(2)}, None),
        ({"success": 10**400}, None),
        ({}, None),
    ],
)
def test_success_is_what_the_info_says(last, expected):
    record = json.loads(line(sample(infos=[{"is_success": True}, {}, {}, last])))
    assert record.get("success") == expected


def test_success_of_several_agents():
    own = {"return": 0.0, "terminated": True, "truncated": False, "ending": "terminated"}
    steps = {"observations": None, "rewards": None, "actions": [{"a": 0, "b": 0}, {"b": 0}]}
    infos = [None, {"a": {"is_success": True}, "b": {}}, {"b": {"is_success": False}}]
    episode = sample(agents={"a": own, "b": own}, infos=infos, **steps)
    assert (episode.success, episode.agent("a").success, episode.agent("b").success) == (0.5, 1, 0)
    infos[-1]["__common__"] = {"is_success": True}
    assert sample(agents={"a": own, "b": own}, infos=infos, **steps).success == 1


def test_a_run_writes_the_success_that_its_env_logged(build, log, tmp_path):
    function = RecordEvaluation(output_dir=tmp_path / "run")
    build(evaluated(ppo(log=log), function, episodes=12)).evaluate()
    (file,) = (tmp_path / "run/episodes").iterdir()
    written = {row["seed"]: row.get("success") for row in map(json.loads, file.open())}
    logged = {each.seed: each.infos[-1].get("is_success") for each in log.episodes()}
    assert written == {seed: logged[seed] for seed in written}
    assert 1 in written.values()
