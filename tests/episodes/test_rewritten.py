"""Episode files that another tool has read and written."""

import json

import pandas as pd
import pytest

from rllib_tools import EpisodeFileError, read_episodes
from tests.helpers import ROOT, assert_same

ORIGINAL = ROOT / "tests/data/release_0.3.0/run/episodes/iter_000000.jsonl"


def rewrite(path, change=dict, **options):
    records = [change(json.loads(line, **options)) for line in ORIGINAL.read_text().splitlines()]
    path.write_text("".join(json.dumps(each, separators=(",", ":")) + "\n" for each in records))
    return path


@pytest.mark.filterwarnings("ignore:.*(epoch|formatting of datetime)")
@pytest.mark.parametrize("date_format", ["epoch", "iso"])
def test_pandas_is_named_since_it_rounds(tmp_path, date_format):
    frame = pd.read_json(ORIGINAL, lines=True)
    frame.to_json(tmp_path / "p.jsonl", orient="records", lines=True, date_format=date_format)
    rounded = json.loads((tmp_path / "p.jsonl").read_text().splitlines()[0])["rewards"]
    assert rounded != next(read_episodes(ORIGINAL)).rewards.tolist()
    with pytest.raises(EpisodeFileError, match=r"pandas has rewritten it.*export ORIGINAL"):
        list(read_episodes(tmp_path / "p.jsonl"))


@pytest.mark.parametrize(
    "options",
    [{"parse_int": float}, {"change": lambda record: record | {"seed": float(record["seed"])}}],
    ids=["everywhere", "in one column"],
)
def test_whole_numbers_that_became_floats(cli, tmp_path, options):
    path = rewrite(tmp_path / "floats.jsonl", **options)
    assert '"seed":1000000.0' in path.read_text()
    for got, expected in zip(read_episodes(path), read_episodes(ORIGINAL), strict=True):
        assert_same(vars(got), vars(expected))
    for command in (["ls"], ["show"], ["ls", "--episodes"]):
        assert cli(*command, path, "--json").data == cli(*command, ORIGINAL, "--json").data
    cli("export", path, "--to", "parquet")
