import json

import pytest

from tests.episodes.samples import line, sample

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
