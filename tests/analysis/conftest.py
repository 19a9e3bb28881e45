import json
import sys
from types import SimpleNamespace

import pytest

from rllib_tools.cli.main import main
from tests.episodes.samples import line, sample


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `rllib-tools` in this process, from a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["rllib-tools", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        assert exit_info.value.code == status, out + err
        if status == 2:
            assert err.startswith("error: ")
            assert err.count("\n") == 1
        data = json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else None
        return SimpleNamespace(out=out, err=err, data=data)

    return run


RETURNS = {
    ("a", 1): [1, 2, 3, 10],
    ("a", 2): [2, 1, 3, 14],
    ("a", 10): [0, 0, 0, 0],
    ("b", 1): [5, 6, 7, 8],
}


@pytest.fixture
def experiment(tmp_path):
    """Two trials with `RETURNS`. At a's iteration 2 there is also an earlier attempt."""

    def write(trial, name, episodes):
        folder = tmp_path / "experiment" / f"PPO_{trial}_0"
        (folder / "episodes").mkdir(parents=True, exist_ok=True)
        params = {
            "lr": {"a": 0.1, "b": 0.2}[trial],
            "gamma": 0.9,
            "fn": f"<function f at 0x{trial}0>",
        }
        (folder / "params.json").write_text(json.dumps(params))
        (folder / "episodes" / name).write_bytes(b"".join(map(line, episodes)))

    for (trial, iteration), returns in RETURNS.items():
        fields = {"count": 4, "trial": trial, "iteration": iteration}
        write(
            trial,
            f"iter_{iteration}.jsonl",
            [sample(i, rewards=[0.0, 0.0, float(r)], **fields) for i, r in enumerate(returns)],
        )
    earlier = {
        "evaluation_id": "old",
        "episode_id": "old-0",
        "written_at": "2025-01-01T00:00:00+00:00",
    }
    write("a", "z.jsonl", [sample(count=1, iteration=2, rewards=[99.0] * 3, **earlier)])
    return tmp_path / "experiment"


@pytest.fixture
def save(tmp_path):
    def write(*episodes):
        (tmp_path / "saved.jsonl").write_bytes(b"".join(map(line, episodes)))
        return tmp_path / "saved.jsonl"

    return write
