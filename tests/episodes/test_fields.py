"""The table of the summary's fields reaches the file, the index, `--where` and the docs."""

import json
import re

import pytest

from rllib_tools import read_episodes
from rllib_tools.episodes.episode import SUMMARY_TABLE
from tests.episodes.samples import line, sample
from tests.helpers import ROOT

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
